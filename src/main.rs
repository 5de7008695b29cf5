#[global_allocator]
static ALLOCATOR: endolake_io::memory::Allocator = endolake_io::memory::Allocator;

fn main() -> std::process::ExitCode {
    endolake::main()
}
