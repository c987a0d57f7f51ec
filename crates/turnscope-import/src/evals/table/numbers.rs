//! Numbers as spreadsheets show them.

use turnscope_core::Decimal;

/// A cell without its currency's sign or code, and that currency. Any other letter stays, so that
/// `12K` is no number.
pub fn without_currency(cell: &str) -> (&str, Option<&str>) {
    let is_figure = |letter: char| letter.is_ascii_digit() || ".,-".contains(letter);
    let Some((start, end)) = cell.find(is_figure).zip(cell.rfind(is_figure)) else {
        return (cell, None);
    };
    let is_currency =
        |text: &str| match text.trim_start_matches(|letter: char| letter.is_ascii_uppercase()) {
            "" => text.len() == 3,
            sign => ["$", "€", "£", "¥"].contains(&sign),
        };
    match (cell[..start].trim(), cell[end + 1..].trim()) {
        (currency, "") | ("", currency) if is_currency(currency) => {
            (&cell[start..=end], Some(currency))
        }
        _ => (cell, None),
    }
}

/// Whether a cell's currency can be the one with this code. Only `$` is shared by many.
pub fn can_be(written: &str, code: &str) -> bool {
    match (written, code) {
        ("€", _) | (_, "EUR") => [written, code] == ["€", "EUR"] || written == code,
        ("£", _) | (_, "GBP") => [written, code] == ["£", "GBP"] || written == code,
        ("¥", _) => matches!(code, "JPY" | "CNY"),
        ("$", "JPY" | "CNY") => false,
        _ => written == code || !written.bytes().all(|byte| byte.is_ascii_uppercase()),
    }
}

/// The digits, signs and separators of a cell, without a currency or spaces. `None` if the cell
/// says that it is unknown.
pub fn bare(cell: &str) -> Option<String> {
    let is_unknown = ["", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"]
        .iter()
        .any(|word| cell.eq_ignore_ascii_case(word));
    (!is_unknown).then(|| {
        without_currency(cell)
            .0
            .replace(|letter: char| letter.is_whitespace() || "'’".contains(letter), "")
    })
}

/// The decimal mark that a figure proves. `1,234` and `1.234` prove none.
pub fn decimal_mark(figure: &str) -> Option<char> {
    let position = figure.rfind(['.', ','])?;
    let before = &figure[..position];
    let after = &figure[position + 1..];
    let (mark, other) = if figure[position..].starts_with('.') { ('.', ',') } else { (',', '.') };
    let could_group = after.len() == 3
        && after.bytes().all(|byte| byte.is_ascii_digit())
        && (1..=3).contains(&before.len())
        && !before.starts_with('0');
    if before.contains(mark) { Some(other) } else { (!could_group).then_some(mark) }
}

/// `None` unless the other mark, if it is there, groups digits in threes.
pub fn parse(figure: &str, mark: char) -> Option<Decimal> {
    let grouping = if mark == '.' { ',' } else { '.' };
    let (whole, fraction) = figure.split_once(mark).unwrap_or((figure, ""));
    if mark == '.' && !figure.contains(grouping) {
        return Decimal::from_f64(figure.parse().ok()?);
    }
    let is_grouped = whole.split(grouping).skip(1).all(|group| group.len() == 3)
        && !(whole.contains(grouping) && whole.starts_with('0'));
    if !is_grouped {
        return None;
    }
    Decimal::from_f64(format!("{}.{fraction}", whole.replace(grouping, "")).parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_is_read_by_the_mark_that_it_proves() {
        for (cell, value) in [
            ("$1,234.50", 1234.5),
            ("1.234,5 €", 1234.5),
            ("0,125", 0.125),
            ("1,234,567", 1234567.0),
            ("1.5E-3", 0.0015),
            ("1 234,5", 1234.5),
        ] {
            let figure = bare(cell).unwrap();
            assert_eq!(
                parse(&figure, decimal_mark(&figure).unwrap()).unwrap().to_f64(),
                value,
                "{cell}"
            );
        }
        assert_eq!((decimal_mark("1,234"), parse("0,12", '.'), bare("N/A")), (None, None, None));
    }
}
