//! One word of shell text, before it is known to be an argument, an assignment or a file.

/// One character of a word. Only an unquoted one can be special.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Letter {
    pub value: char,
    pub quoted: bool,
}

impl Letter {
    pub(crate) fn is(self, special: char) -> bool {
        !self.quoted && self.value == special
    }
}

/// Stands for every quoted character in [`RawWord::bare`]. A command cannot contain it.
const QUOTED: char = '\0';

#[derive(Default)]
pub(crate) struct RawWord {
    pub letters: Vec<Letter>,
    /// What a shell would look at: the unquoted characters, with a mark for the rest.
    pub bare: String,
}

impl RawWord {
    pub(crate) fn push(&mut self, value: char, quoted: bool) {
        self.letters.push(Letter { value, quoted });
        self.bare.push(if quoted { QUOTED } else { value });
    }

    /// Even empty quotes make a word, and keep it from being a keyword or an assignment.
    pub(crate) fn open_quote(&mut self) {
        self.bare.push(QUOTED);
    }

    pub(crate) fn text(&self) -> String {
        self.letters.iter().map(|letter| letter.value).collect()
    }

    pub(crate) fn has_quotes(&self) -> bool {
        self.bare.contains(QUOTED)
    }

    pub(crate) fn is_number(&self) -> bool {
        !self.bare.is_empty() && self.bare.bytes().all(|byte| byte.is_ascii_digit())
    }

    /// A leading variable name, and the bare text after it.
    pub(crate) fn split_name(&self) -> Option<(&str, &str)> {
        let rest = self.bare.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        let name = &self.bare[..self.bare.len() - rest.len()];
        name.starts_with(|c: char| !c.is_ascii_digit()).then_some((name, rest))
    }

    pub(crate) fn has_glob(&self) -> bool {
        self.bare.contains(['*', '?']) || self.after("[").contains(']')
    }

    /// Names an expansion that bash would apply to this word and Palisade would not.
    pub(crate) fn unsupported_expansion(&self) -> Option<&'static str> {
        let inside_braces = self.after("{").rsplit_once('}').map_or("", |(inside, _)| inside);
        let mut groups = self.bare.split('{').skip(1).filter_map(|rest| rest.split_once('}'));
        if inside_braces.contains(',') || groups.any(|(group, _)| group.contains("..")) {
            Some("brace expansion")
        } else if self.has_tilde() {
            Some("`~` for the home directory")
        } else if self.has_character_class() {
            Some("a character class in a glob")
        } else {
            None
        }
    }

    /// bash also expands `~` in any word that looks like an assignment, as in `make DIR=~/a`.
    pub(crate) fn has_tilde(&self) -> bool {
        let assigns = |(_, rest): (&str, &str)| rest.starts_with(['=', '+', '[']);
        self.bare.starts_with('~')
            || self.split_name().is_some_and(assigns) && (self.bare.contains("=~") || self.after("=").contains(":~"))
    }

    /// `[[:alpha:]]` and its kin depend on the locale.
    fn has_character_class(&self) -> bool {
        let Some(set) = self.letters.iter().position(|letter| letter.is('[')) else { return false };
        let opens = |pair: &[Letter]| pair[0].is('[') && ":=.".contains(pair[1].value);
        self.letters[set + 1..].windows(2).any(opens)
    }

    fn after(&self, mark: &str) -> &str {
        self.bare.split_once(mark).map_or("", |(_, rest)| rest)
    }
}
