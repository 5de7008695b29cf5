//! Overlaps the making of batches with their use.

use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::Scope;

/// Makes `items` on another thread, one ahead of whoever receives them. Dropping the receiver ends the thread.
pub fn prefetch<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    mut items: impl Iterator<Item = T> + Send + 'scope,
) -> Receiver<T> {
    let (sender, receiver) = sync_channel(0);
    scope.spawn(move || items.try_for_each(|item| sender.send(item)).is_ok());
    receiver
}
