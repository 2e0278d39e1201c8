//! The VMs' name server. It knows the names that the sandbox serves and those in private DNS zones, and no others.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::UdpSocket;

const HEADER: usize = 12;

/// `addresses` gives those of a name, for the peer that asks.
pub async fn serve(socket: UdpSocket, addresses: impl Fn(SocketAddr, &str) -> Vec<Ipv4Addr>) {
    let mut query = [0; 512];
    while let Ok((length, peer)) = socket.recv_from(&mut query).await {
        if let Some(reply) = answer(&query[..length], |name| addresses(peer, name)) {
            // A resolver asks again if a reply is lost.
            let _ = socket.send_to(&reply, peer).await;
        }
    }
}

/// RFC 1035, section 4.1.
fn answer(query: &[u8], addresses: impl Fn(&str) -> Vec<Ipv4Addr>) -> Option<Vec<u8>> {
    let (mut labels, mut at) = (Vec::new(), HEADER);
    while let length @ 1.. = usize::from(*query.get(at)?) {
        labels.push(String::from_utf8_lossy(query.get(at + 1..=at + length)?).to_lowercase());
        at += length + 1;
    }
    let question = query.get(HEADER..at + 5)?;
    let addresses = addresses(&labels.join("."));
    let (exists, records) =
        (!addresses.is_empty(), if question.ends_with(&[0, 1, 0, 1]) { &addresses[..] } else { &[] });
    let (recursive_reply, no_such_name) = (0x8180_u16, 3);
    let counts = [recursive_reply | if exists { 0 } else { no_such_name }, 1, records.len() as u16, 0, 0];
    let mut reply = [&query[..2], counts.map(u16::to_be_bytes).as_flattened(), question].concat();
    for address in records {
        // The question's name, type A, class IN, a minute to live, and four bytes.
        reply.extend([0xc0, HEADER as u8, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4]);
        reply.extend(address.octets());
    }
    Some(reply)
}
