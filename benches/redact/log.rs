//! Seeded input for the benchmark: a coloured test log, made-up secrets, and worst cases.

use std::fmt::Write;

use fastrand::Rng;

const WORDS: &str = "account adapter async auth backend buffer builder cache check client codec \
    config connection context core cursor database decode default delete dispatch empty encode \
    engine error event expired export fetch field file filter format graph handler header http \
    import index input invalid item job key layout limit list loader lock manager message \
    metadata middleware model module network node object option order output package parser \
    password path payment plugin pool query queue range reader record registry render request \
    resolve response result retry router runtime schema search serialize server service session \
    socket state storage stream string table task template timeout token transaction type update \
    upload user util validate value version view worker writer";

pub fn alphanumeric(rng: &mut Rng, length: usize) -> String {
    (0..length).map(|_| rng.alphanumeric()).collect()
}

fn hex(rng: &mut Rng, length: usize) -> String {
    (0..length).map(|_| rng.digit(16)).collect()
}

/// Values of 20 to 64 bytes. One in four has punctuation, and so has more spellings.
pub fn known_values(count: usize) -> Vec<String> {
    let mut rng = Rng::with_seed(1);
    let value = |index: usize| match (index % 4, rng.usize(20..=64)) {
        (0, length) => hex(&mut rng, length),
        (1, length) => {
            format!("{}/+&{}", alphanumeric(&mut rng, 8), alphanumeric(&mut rng, length - 11))
        }
        (_, length) => alphanumeric(&mut rng, length),
    };
    (0..count).map(value).collect()
}

/// Lines in the manner of cargo, pytest, jest, a compiler and a server. One in 2,000 leaks a token
/// or one of `values`. Returns the log and the number of leaks.
pub fn coloured(size: usize, values: &[String]) -> (Vec<u8>, usize) {
    let words: Vec<_> = WORDS.split(' ').collect();
    let mut rng = Rng::with_seed(2);
    let (mut log, mut leaks) = (String::with_capacity(size + 512), 0);
    while log.len() < size {
        let [a, b, c, d] = [(); 4].map(|()| words[rng.usize(..words.len())]);
        let (n, m) = (rng.u32(1..1000), rng.u32(10..60));
        let written = match rng.u32(..2000) {
            0 => {
                leaks += 1;
                match rng.choice(values).filter(|_| rng.bool()) {
                    Some(value) => writeln!(log, "connecting to {a} with {value}"),
                    None => writeln!(log, "using ghp_{} for {a}", alphanumeric(&mut rng, 36)),
                }
            }
            1..150 => writeln!(log, "\x1b[1m\x1b[32m   Compiling\x1b[0m {a}-{b} v0.{m}.{n}"),
            150..550 => writeln!(log, "test {a}::{b}::tests::{c}_{d} ... \x1b[32mok\x1b[0m"),
            550..950 => writeln!(
                log,
                "tests/{a}/test_{b}.py::test_{c}_{d}[{n}] \x1b[32mPASSED\x1b[0m\x1b[32m    [ {m}%]\x1b[0m"
            ),
            950..1200 => writeln!(
                log,
                "    \x1b[32m✓\x1b[39m \x1b[2mshould {a} the {b} when the {c} has no {d} ({n} ms)\x1b[22m"
            ),
            1200..1450 => writeln!(
                log,
                "\x1b[2m2026-01-05T10:{m}:{m}.{n:03}Z\x1b[0m \x1b[34mINFO\x1b[0m {a}::{b}: GET https://{c}.example/v1/{d}/{n} status=200 request_id={}",
                hex(&mut rng, 32)
            ),
            1450..1650 => writeln!(log, "    at {a}.{b} (/home/runner/work/app/node_modules/{c}/lib/{d}.js:{n}:{m})"),
            1650..1750 => writeln!(
                log,
                "\x1b[1m\x1b[33mwarning\x1b[0m\x1b[1m: unused variable: `{a}`\x1b[0m\n  \x1b[1m\x1b[38;5;12m-->\x1b[0m src/{b}/{c}.rs:{n}:{m}"
            ),
            1750..1900 => writeln!(log, "{n:>4} |     let {a} = self.{b}.{c}(&{d})?;"),
            _ => writeln!(
                log,
                "{{\"level\":\"debug\",\"msg\":\"{a} {b}\",\"{c}\":{n},\"commit\":\"{}\"}}",
                hex(&mut rng, 40)
            ),
        };
        written.expect("a string takes any text");
    }
    (log.into_bytes(), leaks)
}

/// A known value that overlaps itself at every offset.
pub fn periodic_value() -> String {
    "z".repeat(200) + "!"
}

/// Units that, repeated on one endless line, keep some matcher as busy as it can be.
pub fn worst_cases(value: &str) -> Vec<(&'static str, String)> {
    vec![
        ("near misses of a value", value[..15].to_owned()),
        ("a self-overlapping value", "z".into()),
        ("nothing but secrets", format!("{value} ")),
        ("token prefixes", "glpat-".into()),
        ("JWT openings", "-eyJ".into()),
        ("names of secrets", "token=".into()),
        ("URL openings", "://a:".into()),
        ("key headers", format!("-----BEGIN {} KEY-----", "PRIVATE")),
        ("colour codes", "a\x1b[m".into()),
    ]
}
