//! The time zone of `context.local`.

use std::str::FromStr;

use jiff::tz::{TimeZone, TimeZoneDatabase};

use super::value::from_text;
use crate::text::{did_you_mean, excerpt};

/// A zone of the IANA time zone database.
#[derive(Debug, Clone, PartialEq)]
pub struct Timezone(pub TimeZone);

from_text!(Timezone, { "type": "string", "description": "A name from the IANA time zone database, such as `Europe/Berlin`." });

impl Default for Timezone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl FromStr for Timezone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::find(name, jiff::tz::db())
    }
}

impl Timezone {
    /// The system's rules come first, since its updates follow changes of law sooner than the built-in copy does.
    fn find(name: &str, system: &TimeZoneDatabase) -> Result<Self, String> {
        let built_in = TimeZoneDatabase::bundled();
        let found = match built_in.get(name) {
            Ok(zone) => Ok(system.get(name).unwrap_or(zone)),
            // A zone may be newer than this program. `localtime` is no zone, and differs between machines.
            Err(_) if name.contains('/') => system.get(name),
            unknown => unknown,
        };
        found.ok().filter(|zone| !zone.is_unknown()).map(Self).ok_or_else(|| {
            let names: Vec<_> = built_in.available().map(|name| name.to_string()).collect();
            let city = format!("/{}", name.replace(' ', "_"));
            let meant = names.iter().find(|known| known.ends_with(&city)).map_or(name, String::as_str);
            let hint = did_you_mean(meant, names.iter().map(String::as_str).filter(|known| known.contains('/')));
            format!("`{}` is no time zone{hint}. Write an IANA name, such as `America/New_York`", excerpt(name))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_without_zone_files_gets_the_built_in_rules() {
        let Timezone(zone) = Timezone::find("Europe/Berlin", &TimeZoneDatabase::none()).unwrap();
        let hours = |time: &str| zone.to_offset(time.parse().unwrap()).seconds() / 3600;
        assert_eq!([hours("2027-03-28T00:59:59Z"), hours("2027-03-28T01:00:00Z")], [1, 2]);
    }

    #[test]
    fn what_is_no_zone_is_refused_with_the_nearest_one() {
        for name in ["localtime", "posixrules", "Etc/Unknown", "+01:00", "CEST", "", "../../etc/passwd", "${TZ}"] {
            assert!(name.parse::<Timezone>().unwrap_err().contains("is no time zone"), "{name}");
        }
        for name in ["Berlin", "Europe/Berlim"] {
            assert!(name.parse::<Timezone>().unwrap_err().contains("did you mean `Europe/Berlin`?"), "{name}");
        }
    }
}
