fn main() -> std::process::ExitCode {
    endolake::main()
}
