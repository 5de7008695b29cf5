//! Errors as a user reads them.

use crate::s3;

/// An error with its causes, each once: many libraries repeat a cause in their own message.
pub fn describe_error(error: &anyhow::Error) -> String {
    let mut causes: Vec<String> = Vec::new();
    for cause in error.chain().map(ToString::to_string) {
        if let Some(explanation) = s3::explain(&cause) {
            causes.push(explanation);
            break;
        }
        if !causes.iter().any(|earlier| earlier.contains(&cause)) {
            causes.push(cause);
        }
    }
    s3::without_replies(&causes.join(": "))
}
