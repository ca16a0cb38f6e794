//! Durations and sizes as people write them, in configs and in flags.

use std::time::Duration;

use crate::base::error::{Result, bail};

/// Beyond this a deadline could overflow the clock.
pub(crate) const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// `90` (seconds), `1.5`, `90s`, `1m30s` or `250ms`.
pub(crate) fn parse_duration(text: &str) -> Result<Duration> {
    let typed = text.trim();
    // `M` would be months, which nobody who types `10M` for a timeout means.
    let parsed = match typed.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&typed.to_lowercase()).ok(),
    };
    match parsed {
        Some(duration) if duration.is_zero() => {
            bail!("a duration of zero leaves no time; leave it out for no limit")
        }
        Some(duration) if duration <= LONGEST => Ok(duration),
        _ => bail!("`{typed}` is not a duration; write it like 90, 90s, 1m30s or 250ms"),
    }
}

/// Bytes: `1048576`, `512M`, `1.5G` or `2 GiB`. Every unit is a power of 1024.
pub(crate) fn parse_size(text: &str) -> Result<u64> {
    let typed = text.trim();
    let (number, unit) = typed.split_at(typed.find(char::is_alphabetic).unwrap_or(typed.len()));
    let power = match unit.to_lowercase().as_str() {
        "" | "b" => Some(0),
        "k" | "kb" | "ki" | "kib" => Some(1),
        "m" | "mb" | "mi" | "mib" => Some(2),
        "g" | "gb" | "gi" | "gib" => Some(3),
        "t" | "tb" | "ti" | "tib" => Some(4),
        _ => None,
    };
    let number = number.trim_end().parse::<f64>().ok();
    match number.zip(power).map(|(number, power)| number * 1024f64.powi(power)) {
        Some(bytes) if (1.0..i64::MAX as f64).contains(&bytes) => Ok(bytes as u64),
        _ => bail!("`{typed}` is not a size above zero; write it like 512M, 2G or 1048576"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        for text in ["90", "90s", "1m30s", "1m 30s", " 90.0 ", "1.5m", "90000ms", "1M30S"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(90)), "{text}");
        }
        for text in ["", "0", "0s", "-1", "nan", "inf", "1e30", "999999y", "soon", "1,5", "1:30"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes() {
        for text in ["1610612736", "1536M", "1.5G", "1.5 GiB", "1536mb", "1536Mi"] {
            assert_eq!(parse_size(text), Ok(3 << 29), "{text}");
        }
        for text in ["", "0", "-1G", "G", "2X", "1,5G", "99999999999T", "nan", "2Gé"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
