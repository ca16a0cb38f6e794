//! Vendors' token formats, as data, and the matcher that reads them.

use Step::{Between, Literal, Many, NotOnly};

use super::text::{ALNUM, ANY_BASE64, Answer, BASE64, Class, DIGIT, HEX, Run, Scan, Tail, Text, URL_SAFE};

static LETTER: Class = Class::of("A-Za-z");
static UPPER: Class = Class::of("A-Z0-9");
static BASE32: Class = Class::of("A-Z2-7");
static DNA: Class = Class::of("ACGTN");
static ANY_HEX: Class = Class::of("0-9a-fA-F");
static WORD: Class = Class::of("A-Za-z0-9_");
static DASHED: Class = Class::of("A-Za-z0-9-");
static PADDED: Class = Class::of("A-Za-z0-9_=-");
static DOTTED: Class = Class::of("A-Za-z0-9_=.-");
static AZURE: Class = Class::of("A-Za-z0-9_~.-");
static ANY_PADDED: Class = Class::of("A-Za-z0-9+/_=-");

enum Step {
    Many(&'static Class, usize),
    Between(&'static Class, usize, usize),
    Literal(&'static str),
    /// The next so many bytes are not all of this class. Consumes nothing.
    NotOnly(&'static Class, usize),
}

/// One of the prefixes and then the steps make a token certain. The rest is masked with it.
pub(super) struct Shape {
    pub(super) prefixes: &'static [&'static str],
    steps: &'static [Step],
    rest: Run,
}

const fn shape(prefixes: &'static [&'static str], steps: &'static [Step], rest: Run) -> Shape {
    Shape { prefixes, steps, rest }
}

const AN: Run = Run::of(&ALNUM);
const URL: Run = Run::of(&URL_SAFE);
const B64: Run = Run::of(&BASE64);
const URL_PARTS: Run = Run::joined(&URL_SAFE, b'.');
const AN_PARTS: Run = Run::joined(&ALNUM, b'-');

#[rustfmt::skip]
pub(super) static SHAPES: &[Shape] = &[
    // GitHub and GitLab
    shape(&["ghp_", "ghs_", "ghu_", "gho_", "ghr_"], &[Many(&ALNUM, 36)], AN),
    shape(&["github_pat_"], &[Many(&WORD, 82)], Run::of(&WORD)),
    shape(&["glpat-", "gldt-", "glrt-", "GR1348941"], &[Many(&URL_SAFE, 20)], URL_PARTS),
    shape(&["glrtr-", "glft-", "glimt-", "glsoat-", "glffct-", "glwt-"], &[Many(&URL_SAFE, 20)], URL_PARTS),
    shape(&["glcbt-"], &[Between(&ALNUM, 1, 5), Literal("_"), Many(&URL_SAFE, 20)], URL_PARTS),
    shape(&["glagent-", "gloas-"], &[Many(&URL_SAFE, 50)], URL),
    // AWS, Google, Azure, Alibaba
    shape(&["AKIA", "ASIA", "ABIA", "ACCA"], &[NotOnly(&DNA, 16), Many(&BASE32, 16)], Run::of(&UPPER)),
    shape(&["A3T"], &[Many(&UPPER, 1), Many(&BASE32, 16)], Run::of(&UPPER)),
    shape(&["ABSK"], &[Many(&BASE64, 109)], B64),
    shape(&["AIza"], &[Many(&URL_SAFE, 35)], URL),
    shape(&[AZURE_MARKER], &[Many(&AZURE, 31)], Run::of(&AZURE)),
    shape(&["LTAI"], &[Many(&ALNUM, 20)], AN),
    // DigitalOcean, Heroku, Fly.io, Cloudflare, OpenShift
    shape(&["dop_v1_", "doo_v1_", "dor_v1_"], &[Many(&HEX, 64)], AN),
    shape(&["HRKU-AA"], &[Many(&URL_SAFE, 58)], URL),
    shape(&["fo1_", "sha256~"], &[Many(&URL_SAFE, 43)], URL),
    shape(&["fm1a_", "fm1r_", "fm2_"], &[Many(&ANY_BASE64, 100)], Run::of(&ANY_PADDED)),
    shape(&["v1.0-"], &[Many(&HEX, 24), Literal("-"), Many(&HEX, 146)], AN),
    // Vault, Terraform Cloud, Doppler, 1Password, age
    shape(&["hvs.", "hvb."], &[Many(&URL_SAFE, 90)], URL),
    shape(&["atlasv1."], &[Many(&PADDED, 60)], Run::of(&PADDED)),
    shape(&["dp.pt."], &[Many(&ALNUM, 43)], AN),
    shape(&["ops_eyJ"], &[Many(&ANY_PADDED, 250)], Run::of(&ANY_PADDED)),
    shape(&["AGE-SECRET-KEY-1"], &[Many(&UPPER, 58)], AN),
    // GitLab triggers, Pulumi, RubyGems, Sentry users
    shape(&["glptt-", "pul-", "rubygems_", "sntryu_"], &[Many(&HEX, 40)], AN),
    // npm, PyPI, Artifactory
    shape(&["npm_"], &[Many(&ALNUM, 36)], AN),
    shape(&["pypi-AgEIcHlwaS5vcmc"], &[Many(&URL_SAFE, 50)], URL),
    shape(&["AKCp"], &[Many(&ALNUM, 69)], AN),
    shape(&["cmVmd"], &[Many(&ALNUM, 59)], AN),
    // Anthropic, OpenAI, Hugging Face, Databricks
    shape(&["sk-ant-", "sk-proj-", "sk-svcacct-", "sk-admin-"], &[Many(&URL_SAFE, 58)], URL),
    shape(&["sk-"], &[Many(&ALNUM, 20), Literal("T3BlbkFJ")], AN),
    shape(&["hf_", "api_org_"], &[Many(&LETTER, 34)], AN),
    shape(&["dapi"], &[Many(&HEX, 32)], Run { class: &ALNUM, joiner: b'-', after_joiner: &DIGIT }),
    // Slack
    shape(&["xoxb-", "xoxp-", "xoxe-"], &[Between(&DIGIT, 10, 13), Literal("-"), Many(&DIGIT, 10)], Run::of(&DASHED)),
    shape(&["xapp-"], &[Many(&DIGIT, 1), Literal("-"), Between(&ALNUM, 1, 32), Literal("-"), Many(&DIGIT, 1)], AN_PARTS),
    shape(&["hooks.slack.com/"], &[Between(&LETTER, 8, 9), Literal("/"), Many(&BASE64, 43)], B64),
    // Stripe, SendGrid, Shopify, Sentry organisations, Grafana, PlanetScale
    shape(&["sk_live_", "sk_test_", "sk_prod_", "rk_live_", "rk_test_", "rk_prod_"], &[Many(&ALNUM, 10)], AN),
    shape(&["SG."], &[Many(&DOTTED, 66)], Run::joined(&PADDED, b'.')),
    shape(&["shpat_", "shpca_", "shppa_", "shpss_"], &[Many(&ANY_HEX, 32)], AN),
    shape(&["sntrys_eyJpYXQiO"], &[Many(&ANY_PADDED, 44)], Run::of(&ANY_PADDED)),
    shape(&["glsa_"], &[Many(&ALNUM, 32)], Run::of(&WORD)),
    shape(&["glc_"], &[Many(&BASE64, 32)], B64),
    shape(&["pscale_tkn_", "pscale_pw_", "pscale_oauth_"], &[Many(&DOTTED, 32)], Run::joined(&PADDED, b'.')),
    // JSON Web Tokens
    shape(&["eyJ", "eyA"], &[Between(&URL_SAFE, 16, 4096), Literal(".ey"), Many(&PADDED, 17)], Run::joined(&PADDED, b'.')),
];

/// The one prefix that lies inside its token, after a digit.
const AZURE_MARKER: &str = "Q~";
/// Inside a word, a shorter body is likely to be a name, as in `task_test_connection`.
const SHORTEST_BODY_INSIDE_WORD: usize = 32;
/// Many prefixes can share one run. Only those at its start search it far, to keep the time linear.
const REACH_INSIDE_RUN: usize = 128;

impl Shape {
    /// Matches a token with this `prefix` at `start`.
    pub(super) fn find(&self, text: Text, start: usize, prefix: &str, found: &mut Scan) -> Answer {
        let stands_alone = match prefix {
            AZURE_MARKER => text.before(start).is_ascii_digit(),
            _ => text.starts_word(start),
        };
        if !stands_alone && (prefix.len() < 4 || !prefix.ends_with(['_', '-', '.', '~'])) {
            return Ok(());
        }
        // Inside a word the prefix stays visible, or the last letter of most words would be held.
        let body = start + prefix.len();
        let first = if stands_alone { start } else { body };
        found.claim = Some(first);
        if !text.has(start, prefix)? {
            return Ok(());
        }
        let mut end = body;
        for step in self.steps {
            let next = match *step {
                Many(class, count) => Some(text.run(end, class, count)?).filter(|&n| n == end + count),
                Between(class, least, most) => {
                    let is_inside = start - text.run_back(start, class, 8) == 8;
                    let reach = if is_inside { REACH_INSIDE_RUN } else { most };
                    Some(text.run(end, class, most.min(reach))?).filter(|&n| n >= end + least)
                }
                Literal(literal) => text.has(end, literal)?.then_some(end + literal.len()),
                NotOnly(class, count) => (text.run(end, class, count)? < end + count).then_some(end),
            };
            let Some(next) = next else { return Ok(()) };
            end = next;
        }
        if stands_alone || end - body >= SHORTEST_BODY_INSIDE_WORD {
            found.mask(first..end, Some(Tail::Run(self.rest)));
        }
        Ok(())
    }
}

/// How much of `token` is the prefix of a known kind, such as `ghp_`.
pub(crate) fn token_prefix(token: &[u8]) -> usize {
    let prefixes = SHAPES.iter().flat_map(|shape| shape.prefixes);
    prefixes.filter(|prefix| token.starts_with(prefix.as_bytes())).map(|prefix| prefix.len()).max().unwrap_or(0)
}
