//! What lets a reader go on from where it stopped. It lies in a cache folder and holds no content.
//! Any of it may be lost or damaged at any time, which only costs the next read its head start.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{LazyLock, Once};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

const UNUSED_AFTER: Duration = Duration::from_secs(7 * 86_400);
const BLOCK_BYTES: u64 = 16 << 10;
const SUM_BYTES: usize = size_of::<u64>();

/// Differs from build to build, since each may lay out its readers' state in another way.
static BUILD: LazyLock<u64> = LazyLock::new(|| {
    let program = std::env::current_exe().and_then(fs::metadata).ok();
    hashed(program.map(|program| (program.len(), program.modified().ok())))
});

#[derive(Debug)]
pub struct Bookmarks {
    pub folder: PathBuf,
    /// A smaller file is read faster than its bookmark.
    pub least_bytes: u64,
    /// A file that last changed before this is not likely to grow.
    pub changed_since_ms: Option<i64>,
    /// To see that a file has only grown, so much of what was read before is compared. Of a longer
    /// one that is its two ends, and blocks spread evenly between them.
    pub most_compared_bytes: u64,
    tidied: Once,
}

fn hashed(facts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    facts.hash(&mut hasher);
    hasher.finish()
}

impl Bookmarks {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            least_bytes: 32 << 10,
            changed_since_ms: None,
            most_compared_bytes: u64::MAX,
            tidied: Once::new(),
        }
    }

    fn path(&self, key: u64) -> PathBuf {
        self.folder.join(format!("{key:016x}"))
    }

    pub fn load<T: DeserializeOwned>(&self, key: impl Hash) -> Option<T> {
        let key = hashed(key);
        let bytes = fs::read(self.path(key)).ok()?;
        let (body, sum) = bytes.split_last_chunk::<SUM_BYTES>()?;
        let is_sound = u64::from_le_bytes(*sum) == xxh3_64_with_seed(body, *BUILD ^ key);
        is_sound.then(|| postcard::from_bytes(body).ok())?
    }

    /// It appears whole, so several programs can load and save at once. A failure loses nothing.
    pub fn save(&self, key: impl Hash, value: &impl Serialize) {
        let _ = self.try_to_save(hashed(key), value);
    }

    fn try_to_save(&self, key: u64, value: &impl Serialize) -> io::Result<()> {
        let mut bytes = postcard::to_stdvec(value).map_err(io::Error::other)?;
        bytes.extend(xxh3_64_with_seed(&bytes, *BUILD ^ key).to_le_bytes());
        let path = self.path(key);
        if !path.exists() {
            fs::create_dir_all(&self.folder)?;
            self.tidied.call_once(|| self.remove_unused());
        }
        // Only its owner can read such a file.
        let mut staged = tempfile::NamedTempFile::new_in(&self.folder)?;
        staged.write_all(&bytes)?;
        staged.persist(path)?;
        Ok(())
    }

    fn remove_unused(&self) {
        for entry in self.folder.read_dir().into_iter().flatten().flatten() {
            let changed = entry.metadata().and_then(|file| file.modified());
            if changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > UNUSED_AFTER)) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    /// A hash of the file's first `length` bytes, as far as those are compared.
    pub(crate) fn fingerprint(&self, mut file: &File, length: u64) -> io::Result<u64> {
        let blocks = length.min(self.most_compared_bytes).div_ceil(BLOCK_BYTES);
        let last_start = length.saturating_sub(BLOCK_BYTES);
        let mut hasher = Xxh3::new();
        let mut block = vec![0; length.min(BLOCK_BYTES) as usize];
        for number in 0..blocks {
            file.seek(SeekFrom::Start(last_start * number / (blocks - 1).max(1)))?;
            file.read_exact(&mut block)?;
            hasher.update(&block);
        }
        Ok(hasher.digest())
    }
}
