//! Handling large requests on threads of their own, so that judging them does not hold up the small ones.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use axum::response::{IntoResponse, Response};
use futures_util::future::BoxFuture;
use http::StatusCode;
use tokio::sync::{Notify, Semaphore};

/// The permits for judging large requests, one for each core.
/// They also bound the memory that judging takes at any moment.
#[derive(Clone)]
pub(crate) struct LargeRequests(Arc<Semaphore>);

impl Default for LargeRequests {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, NonZeroUsize::get))))
    }
}

impl LargeRequests {
    /// Each poll runs on a blocking thread. While the request waits for a server or a person, it holds none.
    pub(crate) async fn run(self, mut handling: BoxFuture<'static, Response>) -> Response {
        let wake_up = Arc::new(NotifyWaker::default());
        loop {
            let permit = self.0.clone().acquire_owned().await;
            let waker = Waker::from(wake_up.clone());
            let polled = tokio::task::spawn_blocking(move || {
                let _permit = permit;
                (handling.as_mut().poll(&mut Context::from_waker(&waker)), handling)
            });
            handling = match polled.await {
                Ok((Poll::Ready(response), _)) => return response,
                Ok((Poll::Pending, handling)) => handling,
                Err(_) => return StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            };
            wake_up.0.notified().await;
        }
    }
}

/// A waker that signals a `Notify`.
#[derive(Default)]
struct NotifyWaker(Notify);

impl Wake for NotifyWaker {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}
