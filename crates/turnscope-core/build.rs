//! Builds in the data of the genai-prices crate. Its API gives no access to the data, so Cargo is asked where it lies.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

/// Change these together with the build dependency. The date is the day that version was published.
const VERSION: &str = "0.2.1";
const PUBLISHED: &str = "2026-10-30";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // A manifest of its own resolves offline, whichever of this workspace's other dependencies were downloaded.
    let manifest = out.join("Cargo.toml");
    let package = "[workspace]\n[package]\nname = 'probe'\nedition = '2024'\n[lib]\npath = 'lib.rs'";
    fs::write(
        &manifest,
        format!("{package}\n[dependencies]\ngenai-prices = {{ version = '={VERSION}', default-features = false }}\n"),
    )?;
    let arguments =
        ["metadata", "--offline", "--format-version=1", "--filter-platform", &env::var("HOST")?, "--manifest-path"];
    let output = Command::new(env::var("CARGO")?).args(arguments).arg(&manifest).output()?;
    let metadata: Value =
        serde_json::from_slice(&output.stdout).map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())?;
    let prices =
        metadata["packages"].as_array().into_iter().flatten().find(|package| package["name"] == "genai-prices");
    let prices =
        prices.and_then(|package| package["manifest_path"].as_str()).ok_or("Cargo did not find genai-prices")?;
    fs::copy(Path::new(prices).with_file_name("data").join("prices.json"), out.join("prices.json"))?;

    println!("cargo::rustc-env=PRICES_SOURCE=public list prices from genai-prices {VERSION}");
    println!("cargo::rustc-env=PRICES_AS_OF={PUBLISHED}");
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
