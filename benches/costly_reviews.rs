//! Writes the reviews that `costly.py` sends, each under its description: `costly_reviews FOLDER MIXED`.

use berth::internals::costly::{Costly, from_recipe, recipes};

fn main() -> anyhow::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [folder, mixed] = &args[..] else { anyhow::bail!("usage: costly_reviews FOLDER MIXED") };
    for recipe in recipes(mixed.parse()?) {
        let Costly { description, review } = from_recipe(&recipe);
        // Go spells this character out, which is what makes the largest reviews so large.
        std::fs::write(format!("{folder}/{description}"), review.to_string().replace('<', "\\u003c"))?;
    }
    Ok(())
}
