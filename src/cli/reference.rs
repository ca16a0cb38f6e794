//! What Palisade prints about itself: profiles, completions and the man page.

use super::print;
use crate::{
    base::error::{Context, Result},
    toolchain::profile::{BUILT_IN, BuiltIn},
};

#[derive(clap::Subcommand)]
pub(super) enum ProfileCommand {
    /// List the built-in profiles
    #[command(after_help = "Example:\n  palisade profile list")]
    List,
    /// Print a profile: each grant, with its reason
    #[command(after_help = "Example:\n  palisade profile show python > my-profile.toml")]
    Show { name: String },
}

pub(super) fn profile(command: &ProfileCommand) -> Result<u8> {
    let row = |each: &BuiltIn| Ok(format!("{:<12}{}\n", each.name, each.load()?.about));
    let text = match command {
        ProfileCommand::List => BUILT_IN.iter().map(row).collect::<Result<String>>()?,
        ProfileCommand::Show { name } => BuiltIn::named(name)?.source.to_owned(),
    };
    print::ours(&text).map(|()| 0)
}

pub(super) fn completions(shell: clap_complete::Shell, mut command: clap::Command) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "palisade", &mut script);
    print::ours(&String::from_utf8_lossy(&script)).map(|()| 0)
}

/// One page for everything: each subcommand's options follow the overview.
pub(super) fn man(command: clap::Command) -> Result<u8> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let render = || {
        let mut page = Vec::new();
        clap_mangen::Man::new(command.clone()).render(&mut page)?;
        render_subcommands(&command, "PALISADE", &mut page)?;
        std::io::Result::Ok(page)
    };
    print::ours(&String::from_utf8_lossy(&render().context(|| "cannot render the man page".into())?)).map(|()| 0)
}

fn render_subcommands(command: &clap::Command, title: &str, page: &mut Vec<u8>) -> std::io::Result<()> {
    for subcommand in command.get_subcommands() {
        let title = format!("{title} {}", subcommand.get_name().to_uppercase());
        let (manual, mut body) = (clap_mangen::Man::new(subcommand.clone()), Vec::new());
        manual.render_description_section(&mut body)?;
        manual.render_synopsis_section(&mut body)?;
        manual.render_options_section(&mut body)?;
        manual.render_extra_section(&mut body)?;
        let body = String::from_utf8_lossy(&body).replace(".SH DESCRIPTION\n", "");
        let body = body.replace(".SH EXTRA", ".PP").replace(".SH ", ".SS ");
        page.extend(format!(".SH \"{title}\"\n{body}").bytes());
        render_subcommands(subcommand, &title, page)?;
    }
    Ok(())
}
