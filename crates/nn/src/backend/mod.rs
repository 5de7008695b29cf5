//! A device and the route by which networks are computed on it.

mod check;
mod choice;
mod device;
mod examination;
mod open;
mod rates;
mod sizes;

pub use self::check::{Agreement, Work};
pub use self::choice::{DeviceChoice, Precision, Processor, Route};
pub(crate) use self::device::Implementation;
pub use self::device::{Backend, Uploaded};
pub use self::examination::Examination;
#[cfg(all(test, target_os = "linux"))]
pub(crate) use self::open::first_that_agrees;
pub use self::open::{Opened, gpus};
pub use self::rates::Rate;
pub use self::sizes::Size;
