//! The top of the help, which lists the commands in groups. clap would put them all under one
//! heading.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 5] = [
    ("Your runs", &["runs", "report", "advise", "diff", "usage", "view", "sync", "rates"]),
    ("Right now", &["statusline", "limits"]),
    ("Experiments", &["record", "study"]),
    ("Requests and evidence", &["normalize", "analyze", "account", "measure", "compare"]),
    ("Services and set-up", &["serve", "mcp", "completions"]),
];

pub fn grouped(command: Command) -> Command {
    let styles = command.get_styles();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let mut list = String::new();
    for (heading, names) in GROUPS {
        let _ = writeln!(list, "\n{header}{heading}:{header:#}");
        for own in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let about = own.get_about().map(ToString::to_string).unwrap_or_default();
            let first = about.split(". ").next().unwrap_or_default();
            let _ = writeln!(list, "  {literal}{:12}{literal:#}{first}", own.get_name());
        }
    }
    let options = format!("{header}Options:{header:#}\n{{options}}");
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n{list}\n{options}{{after-help}}"
    ))
}
