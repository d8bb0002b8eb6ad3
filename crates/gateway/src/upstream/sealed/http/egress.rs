//! The addresses that a URL of the agent's choosing may lead to.
//!
//! A name is resolved once for each connection, and the connection is given only the addresses that pass. So a name
//! that changes its answer gains nothing.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use toolgate_core::config::AddressRange;
use url::{Host, Url};

use crate::upstream::fault::Fault;

/// It does not say which address, since that would map the private network for the agent.
const REFUSED: &str = "the host has a loopback, private or link-local address that `allow_addresses` does not list";

/// A resolver that lets through only public addresses, and the ranges that the operator has listed.
#[derive(Clone)]
pub(crate) struct EgressFilter {
    listed: Arc<[AddressRange]>,
}

impl EgressFilter {
    pub(crate) fn new(listed: &[AddressRange]) -> Self {
        Self { listed: listed.into() }
    }

    /// An address in a URL is connected to without being resolved. `Url` has already read forms such as `0x7f.1`.
    pub(crate) fn check_literal(&self, url: &Url) -> Result<(), Fault> {
        let address = match url.host() {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            _ => return Ok(()),
        };
        if self.allows(address) { Ok(()) } else { Err(Fault::Failed(format!("could not be reached ({REFUSED})"))) }
    }

    fn allows(&self, address: IpAddr) -> bool {
        is_public(address) || self.listed.iter().any(|range| range.contains(address))
    }

    fn passing(&self, found: impl Iterator<Item = SocketAddr>) -> Result<Vec<SocketAddr>, &'static str> {
        let passing: Vec<_> = found.filter(|found| self.allows(found.ip())).collect();
        if passing.is_empty() { Err(REFUSED) } else { Ok(passing) }
    }
}

impl Resolve for EgressFilter {
    fn resolve(&self, name: Name) -> Resolving {
        let egress = self.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            Ok(Box::new(egress.passing(found)?.into_iter()) as Addrs)
        })
    }
}

pub(crate) fn is_public(address: IpAddr) -> bool {
    /// Azure's host agent, which is private in all but its number.
    const AZURE_HOST: Ipv4Addr = Ipv4Addr::new(168, 63, 129, 16);
    let is_special = match address.to_canonical() {
        IpAddr::V4(address) => address == AZURE_HOST || address.is_documentation(),
        // Teredo and ISATAP are tunnels to any IPv4 address.
        IpAddr::V6(address) => {
            matches!(address.segments(), [0x2001, 0..=0x1ff | 0xdb8, ..] | [_, _, _, _, 0 | 0x200, 0x5efe, _, _])
        }
    };
    !is_special && !toolgate_core::policy::shape::is_private_address(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn egress(listed: &[&str]) -> EgressFilter {
        EgressFilter::new(&listed.iter().map(|range| range.parse().unwrap()).collect::<Vec<_>>())
    }

    fn passes(egress: &EgressFilter, host: &str) -> bool {
        egress.check_literal(&format!("http://{host}/").parse().unwrap()).is_ok()
    }

    #[test]
    fn every_spelling_of_a_private_address_is_refused() {
        let refused = "127.0.0.1 127.1 0x7f.1 0177.0.0.1 2130706433 127.0.0.1. %31%32%37.0.0.1 ①②⑦.0.0.1 0 0.0.0.0 \
            10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16 192.0.0.192 \
            198.18.0.1 224.0.0.1 255.255.255.255 [::] [::1] [::ffff:127.0.0.1] [::ffff:a9fe:a9fe] [::127.0.0.1] \
            [::ffff:0:7f00:1] [64:ff9b::10.0.0.1] [64:ff9b:1::1] [2002:7f00:1::] [2001::1] [2a00::5efe:a00:1] \
            [fe80::1] [fec0::1] [fd00:ec2::254] [ff02::1]";
        for host in refused.split_whitespace() {
            assert!(!passes(&egress(&[]), host), "{host}");
        }
        for host in
            ["8.8.8.8", "172.32.0.1", "100.128.0.1", "[2606:4700::1111]", "[::ffff:8.8.8.8]", "[64:ff9b::808:808]"]
        {
            assert!(passes(&egress(&[]), host), "{host}");
        }
    }

    #[test]
    fn a_listed_range_opens_only_itself() {
        let egress = egress(&["10.1.0.0/16", "::1"]);
        assert!(["10.1.2.3", "[::ffff:10.1.2.3]", "[::1]"].iter().all(|host| passes(&egress, host)));
        assert!(!["10.2.0.1", "127.0.0.1", "[2002:a01:203::]"].iter().any(|host| passes(&egress, host)));
    }

    #[test]
    fn a_connection_gets_only_the_addresses_that_pass() {
        let found = |all: &[&str]| egress(&[]).passing(all.iter().map(|address| address.parse().unwrap()));
        assert_eq!(found(&["127.0.0.1:0", "8.8.8.8:0", "[fe80::1]:0"]), Ok(vec!["8.8.8.8:0".parse().unwrap()]));
        assert_eq!(found(&["10.0.0.1:0"]), Err(REFUSED));
    }
}
