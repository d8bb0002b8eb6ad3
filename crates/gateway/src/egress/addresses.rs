//! The addresses that the proxy may connect to.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use toolgate_core::call::{Code, Refusal};

use super::origin::{HostEntry, Origin, host_of};
use crate::identity::tls::Listener;
use crate::pipeline::EarlyRefusal;
use crate::upstream::is_public;

/// Decides about the address that a connection is really made to.
pub(super) struct AddressFilter {
    /// `network.private`.
    pub private: Vec<HostEntry>,
    pub own_listeners: Vec<SocketAddr>,
    pub log_only: bool,
}

impl AddressFilter {
    pub(super) fn lists(&self, origin: &Origin) -> bool {
        self.private.iter().any(|entry| entry.covers_by_any_name(origin))
    }

    /// Why `origin` may not be reached at `address`. No message says which address a name has, since that would map
    /// the private network for the agent.
    pub(super) fn refusal(&self, origin: &Origin, address: IpAddr, may_be_private: bool) -> Option<EarlyRefusal> {
        let address = address.to_canonical();
        if address.is_unspecified() || is_link_local(address) || self.is_own_listener(address, origin.port) {
            let message = format!(
                "`{}` is a link-local address or one of toolgate's own listeners, which can never be reached.",
                origin.authority()
            );
            return Some(EarlyRefusal { refusal: Refusal::new(Code::Forbidden, message), in_every_mode: true });
        }
        if may_be_private || is_public(address) || self.lists(&Origin { host: host_of(address), ..*origin }) {
            return None;
        }
        Some(self.private_refusal(origin))
    }

    pub(super) fn private_refusal(&self, origin: &Origin) -> EarlyRefusal {
        let message = format!(
            "`{}` has a private or loopback address, and `network.private` does not list it.",
            origin.authority()
        );
        EarlyRefusal { refusal: Refusal::new(Code::Forbidden, message), in_every_mode: !self.log_only }
    }

    /// The same before any name is resolved, so that no person is asked about a request that cannot be made.
    pub(super) fn early_refusal(&self, origin: &Origin, may_be_private: bool) -> Option<EarlyRefusal> {
        let address = origin.address().or(origin.is_loopback().then_some(Ipv4Addr::LOCALHOST.into()))?;
        self.refusal(origin, address, may_be_private)
    }

    fn is_own_listener(&self, address: IpAddr, port: u16) -> bool {
        // Only an address of this machine can be bound.
        let is_local = || address.is_loopback() || UdpSocket::bind((address, 0)).is_ok();
        let of_process = Listener::all_addresses();
        let mut on_port = self.own_listeners.iter().chain(&of_process).filter(|own| own.port() == port);
        on_port.any(|own| own.ip().to_canonical() == address || (own.ip().is_unspecified() && is_local()))
    }
}

/// Includes the addresses outside that range at which clouds hand out a machine's credentials.
fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => {
            matches!(address.octets(), [169, 254, ..] | [100, 100, 100, 200] | [168, 63, 129, 16] | [192, 0, 0, 192])
        }
        IpAddr::V6(address) => match address.segments() {
            [0 | 0x64, 0 | 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_link_local(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [0xfd00, 0xec2, ..] | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254] => true,
            _ => address.is_unicast_link_local(),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_refused(log_only: bool, authority: &str, may_be_private: bool) -> bool {
        let private = HostEntry::parse_all(&["10.0.0.5:3000".to_owned()]).unwrap();
        let own_listeners = vec!["127.0.0.1:8421".parse().unwrap(), "0.0.0.0:8420".parse().unwrap()];
        let filter = AddressFilter { private, own_listeners, log_only };
        let refusal = filter.early_refusal(&Origin::parse(authority, false).unwrap(), may_be_private);
        refusal.is_some_and(|refusal| refusal.in_every_mode)
    }

    #[test]
    fn a_private_address_must_be_listed_unless_nothing_is_enforced() {
        for authority in ["10.0.0.5", "localhost:3000", "[::1]:3000", "192.168.1.1"] {
            assert!(is_refused(false, authority, false), "{authority}");
            assert!(!is_refused(false, authority, true) && !is_refused(true, authority, false), "{authority}");
        }
        assert!(!is_refused(false, "10.0.0.5:3000", false));
    }

    #[test]
    fn own_listeners_and_link_local_addresses_are_always_refused() {
        let refused = "localhost:8421 [::ffff:127.0.0.1]:8421 127.0.0.9:8420 0.0.0.0:8421 169.254.7.7 [fe80::7] \
            [64:ff9b::169.254.7.7]";
        for authority in refused.split_whitespace() {
            assert!(is_refused(true, authority, true), "{authority}");
        }
    }
}
