//! Merges small archives into larger ones, which compress better and open faster.
//!
//! The merged archive is on disk and verified before its parts go. In between, or after a crash there, both exist,
//! and equal samples read as one.

use super::Appender;
use super::ledger::Ledger;
use crate::file::log::FileName;
use crate::ingest::pack_in;
use crate::storage::OutputFile;
use crate::{Dataset, Error, Plan, Result};

/// Bounds the files that are open at once.
const MAX_PARTS: usize = 512;

impl Appender {
    /// Seals the log, then merges neighbouring small archives. Returns how many archives it replaced.
    ///
    /// `progress` gets each further count of samples written.
    pub fn compact(&mut self, mut progress: impl FnMut(u64)) -> Result<usize> {
        self.seal()?;
        let (mut ledger, before) = (Ledger::of(&self.folder.path), self.folder.names()?);
        loop {
            let names = self.folder.names()?;
            let size = |&name| {
                let path = self.folder.path_of(name);
                path.metadata().map(|file| file.len()).map_err(Error::io(&path))
            };
            let groups = groups(&names.iter().map(size).collect::<Result<Vec<_>>>()?, self.options.compact_bytes);
            let mut has_merged = false;
            for group in groups {
                has_merged |= self.merge(&names[group], &mut ledger, &mut progress)?;
            }
            if !has_merged {
                return Ok(before.iter().filter(|name| names.binary_search(name).is_err()).count());
            }
        }
    }

    /// Merges `parts` into one archive, or into several if they are past its limits. Returns whether it merged any.
    fn merge(&self, parts: &[FileName], ledger: &mut Ledger, progress: &mut dyn FnMut(u64)) -> Result<bool> {
        if parts.len() < 2 {
            return Ok(false);
        }
        let paths: Vec<_> = parts.iter().map(|&part| self.folder.path_of(part)).collect();
        let plan = Plan::new(Dataset::open(&paths)?);
        let merged = FileName::new(parts[0].number, false);
        let path = self.folder.path_of(merged);
        match pack_in(
            &plan,
            OutputFile::create(&path, false)?,
            self.options.write,
            &self.options.temp_dir,
            &mut *progress,
        ) {
            Err(Error::Limit { .. }) => {
                let (earlier, later) = parts.split_at(parts.len() / 2);
                return Ok(self.merge(earlier, ledger, progress)? | self.merge(later, ledger, progress)?);
            }
            packed => packed?.commit()?,
        }
        self.options.tally.add_all(plan.dataset.tally());
        drop(plan);
        if let Err(error) = Dataset::open([&path]).and_then(|archive| archive.verify(|_| ())) {
            return self.folder.remove(merged).and(Err(error));
        }
        ledger.replace(&paths, &path)?;
        ledger.save()?;
        parts.iter().try_for_each(|&part| self.folder.remove(part)).map(|()| true)
    }
}

/// The stretches of two or more neighbours to merge, each of at most `limit` bytes.
fn groups(sizes: &[u64], limit: u64) -> Vec<std::ops::Range<usize>> {
    let (mut groups, mut start) = (Vec::new(), 0);
    while start < sizes.len() {
        let (mut end, mut total) = (start + 1, sizes[start]);
        while end < sizes.len() && end - start < MAX_PARTS && total + sizes[end] <= limit {
            total += sizes[end];
            end += 1;
        }
        // Rewriting a large archive to add a little would make frequent compaction cost the square of the data.
        if end - start < 2 || sizes[start] > (limit / 32).max(2 * (total - sizes[start])) {
            start += 1;
        } else {
            groups.push(start..end);
            start = end;
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::groups;

    #[test]
    fn large_archives_are_left_alone() {
        assert_eq!(groups(&[3200, 5, 5, 2000, 2000, 1, 1], 3200), [1..4, 5..7]);
        assert!(groups(&[1000, 5], 3200).is_empty());
    }
}
