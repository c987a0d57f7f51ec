//! Numbers as spreadsheets show them.

use turnscope_core::Decimal;

/// The digits, signs and separators of a cell, without a currency or spaces. `None` if the cell says that it is unknown.
pub fn bare(cell: &str) -> Option<String> {
    let is_unknown = ["", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"]
        .iter()
        .any(|word| cell.eq_ignore_ascii_case(word));
    let figure = cell
        .trim_matches(|letter: char| letter.is_ascii_uppercase() || letter.is_whitespace() || "$€£¥".contains(letter));
    (!is_unknown).then(|| figure.replace(|letter: char| letter.is_whitespace() || "'’".contains(letter), ""))
}

/// The decimal mark that a figure proves. `1,234` and `1.234` prove none.
pub fn decimal_mark(figure: &str) -> Option<char> {
    let position = figure.rfind(['.', ','])?;
    let (before, after) = (&figure[..position], &figure[position + 1..]);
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
    Decimal::from_f64(format!("{}.{fraction}", whole.replace(grouping, "")).parse().ok().filter(|_| is_grouped)?)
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
            assert_eq!(parse(&figure, decimal_mark(&figure).unwrap()).unwrap().to_f64(), value, "{cell}");
        }
        assert_eq!((decimal_mark("1,234"), parse("0,12", '.'), bare("N/A")), (None, None, None));
    }
}
