//! The socket, and how many connections it takes.
//!
//! Health probes use the same port as reviews, and look the same until they send a request. So connections over the
//! limit are accepted too, as short-lived "spare" connections.

use std::any::Any;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use actix_tls::accept::rustls_0_23::TlsStream;
use actix_web::dev::Extensions;
use actix_web::rt::{self, net::TcpStream};
use socket2::{Domain, SockRef, Socket, Type};
use tokio::sync::{Semaphore, oneshot};

const BACKLOG: i32 = 1024;
/// How many connections are taken past `--max-connections`.
pub(super) const SPARE_CONNECTIONS: usize = 4096;
/// Whatever its client does, a spare connection ends after this long.
const SPARE_LIFETIME: Duration = Duration::from_secs(10);

/// The sockets for `--listen`. `:8443` means every interface, over IPv6 and IPv4, as it does in Go programs.
pub(super) fn bind(address: &str) -> io::Result<Vec<TcpListener>> {
    if let Some(port) = address.strip_prefix(':') {
        let port: u16 = port.parse().map_err(io::Error::other)?;
        // A host may have IPv6 switched off.
        let both = listen_on((Ipv6Addr::UNSPECIFIED, port).into());
        return Ok(vec![both.or_else(|_| listen_on((Ipv4Addr::UNSPECIFIED, port).into()))?]);
    }
    // A name may have addresses that this host lacks.
    let (bound, failed): (Vec<_>, Vec<_>) = address.to_socket_addrs()?.map(listen_on).partition(Result::is_ok);
    if bound.is_empty() { failed } else { bound }.into_iter().collect()
}

fn listen_on(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// One permit for each connection that may be kept alive.
pub(super) struct Places(Arc<Semaphore>);

/// Marks a connection that got no place, and is closed after its first answer.
pub(super) struct Spare {
    /// Tells the timer, by being dropped, that the connection has ended by itself.
    _is_open: oneshot::Sender<()>,
}

impl Places {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS))))
    }

    /// Gives a new connection a place, which it keeps in its `extensions`, or else makes it a spare one.
    pub fn assign(&self, connection: &dyn Any, extensions: &mut Extensions) {
        if let Ok(place) = self.0.clone().try_acquire_owned() {
            extensions.insert(place);
            return;
        }
        let (_is_open, has_ended) = oneshot::channel();
        extensions.insert(Spare { _is_open });
        // Close it by a timer too: a slow client may never finish a request, and a 404 does not close the connection.
        let stream = connection.downcast_ref::<TlsStream<TcpStream>>();
        let Some(socket) = stream.and_then(|stream| SockRef::from(stream.get_ref().0).try_clone().ok()) else { return };
        rt::spawn(async move {
            if tokio::time::timeout(SPARE_LIFETIME, has_ended).await.is_err() {
                let _ = socket.shutdown(Shutdown::Both);
            }
        });
    }
}
