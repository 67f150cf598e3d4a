/// Claims and scans make many small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
fn main() {
    std::process::exit(flashops::cli::run() as i32)
}
