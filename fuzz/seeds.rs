//! Writes the inputs that a target starts from: `seeds TARGET FOLDER`.

// The instrumented library needs the fuzzer's runtime even here.
use libfuzzer_sys as _;

fn main() -> std::io::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [target, folder] = &args[..] else { return Err(std::io::Error::other("usage: seeds TARGET FOLDER")) };
    std::fs::create_dir_all(folder)?;
    let seeds = berth::internals::fuzz::seeds(target);
    seeds.iter().enumerate().try_for_each(|(index, seed)| std::fs::write(format!("{folder}/seed-{index}"), seed))
}
