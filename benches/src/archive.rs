//! A generated fleet on one core: scanning to Arrow and packing from it, against the `parquet` crate and `tsz`.

use std::fs::File;
use std::hint::black_box;
use std::path::Path;

use arrow_array::RecordBatch;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use silverpack::ingest::sort::{self, Sorter};
use silverpack::{Codec, ReaderBuilder, SimdLevel};

use crate::Result;
use crate::corpus::{self, Corpus};
use crate::fleet::{self, Shape};
use crate::gorilla::{decode_each, tsz_decoding};
use crate::measure::{Table, best, on_threads};

pub fn run(corpus: &Corpus) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = |name: &str| folder.path().join(name);
    let mut scans = Table::new(
        "Scan to Arrow, M/s",
        [
            ("parquet", 0),
            ("filling rows", 0),
            ("silverpack", 0),
            ("over parquet", 1),
            ("% of filling", 0),
            ("B a sample", 3),
        ],
    );
    let mut gorilla =
        Table::new("Gorilla archive to Arrow, M/s", [("tsz, decoding only", 0), ("silverpack", 0), ("ratio", 1)]);
    let mut packs = Table::new("Pack from Arrow, M/s", [("parquet, zstd 3", 1), ("silverpack", 1), ("ratio", 1)]);
    for (name, hosts, dense) in [("usual", 4, false), ("dense", 8, true)] {
        let shape = Shape { hosts, hours: 12, dense, seed: 1 };
        fleet::write(&corpus.template(), shape, Codec::Auto, File::create(path("auto.svp"))?)?;
        fleet::write(&corpus.template(), shape, Codec::Gorilla, File::create(path("gorilla.svp"))?)?;
        let batches = ReaderBuilder::open(path("auto.svp"))?.build().collect::<std::result::Result<Vec<_>, _>>()?;
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let rate = |seconds: f64| rows as f64 / seconds / 1e6;
        on_threads(1, || -> Result<()> {
            let parquet = rate(fastest_parquet_scan(&batches, &path("rows.parquet"), rows)?);
            let (fill, ours) = (rate(filling(&batches)), rate(best(|| corpus::scan(&path("auto.svp")))));
            let bytes = path("auto.svp").metadata()?.len() as f64 / rows as f64;
            scans.row(name, [parquet, fill, ours, ours / parquet, ours * 100.0 / fill, bytes]);

            let tsz = rate(tsz_decoding(&decode_each(&corpus::xor_chunks(&path("gorilla.svp"))?)?));
            let ours = rate(best(|| corpus::scan(&path("gorilla.svp"))));
            gorilla.row(name, [tsz, ours, ours / tsz]);

            let zstd = || {
                WriterProperties::builder()
                    .set_compression(Compression::ZSTD(ZstdLevel::try_new(3).expect("a valid level")))
            };
            let write = |settings: fn(_) -> _| {
                rate(best(|| write_parquet(&batches, settings(zstd()), Vec::new()).expect("it writes")))
            };
            let parquet = SETTINGS.map(write).into_iter().fold(0.0, f64::max);
            let ours = rate(best(|| pack(&batches).expect("it packs")));
            packs.row(name, [parquet, ours, ours / parquet]);
            Ok(())
        })?;
    }
    [scans, gorilla, packs].iter().for_each(Table::print);
    Ok(())
}

/// Plain columns, and timestamps as deltas. Only `series` has a dictionary, and nothing has statistics.
const SETTINGS: [fn(WriterPropertiesBuilder) -> WriterPropertiesBuilder; 2] = [
    |base| {
        base.set_dictionary_enabled(false)
            .set_column_dictionary_enabled("series".into(), true)
            .set_statistics_enabled(EnabledStatistics::None)
    },
    |base| SETTINGS[0](base).set_column_encoding("timestamp".into(), Encoding::DELTA_BINARY_PACKED),
];

fn write_parquet<W: std::io::Write + Send>(
    batches: &[RecordBatch],
    settings: WriterPropertiesBuilder,
    out: W,
) -> Result<W> {
    let mut writer =
        ArrowWriter::try_new(out, batches[0].schema(), Some(settings.set_dictionary_page_size_limit(1 << 30).build()))?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    Ok(writer.into_inner()?)
}

/// The best time over uncompressed files in each setting, and over batch sizes.
pub fn fastest_parquet_scan(batches: &[RecordBatch], path: &Path, rows: usize) -> Result<f64> {
    let mut fastest = f64::MAX;
    let with_dictionaries = |base: WriterPropertiesBuilder| base;
    for settings in SETTINGS.into_iter().chain([with_dictionaries as fn(_) -> _]) {
        write_parquet(batches, settings(WriterProperties::builder()), File::create(path)?)?;
        for batch_size in [8 << 10, 64 << 10] {
            let scan = || -> Result<usize> {
                let reader =
                    ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?.with_batch_size(batch_size).build()?;
                reader.map(|batch| Ok(batch?.num_rows())).sum()
            };
            fastest = fastest.min(best(|| assert_eq!(scan().expect("it reads"), rows)));
        }
    }
    Ok(fastest)
}

/// Seconds to write a time, a value and a key for every row, into one reused buffer of a batch's size.
fn filling(batches: &[RecordBatch]) -> f64 {
    let most = batches.iter().map(RecordBatch::num_rows).max().unwrap_or(0);
    let (mut times, mut values, mut keys) = (vec![0i64; most], vec![0f64; most], vec![0i32; most]);
    best(|| {
        for rows in batches.iter().map(RecordBatch::num_rows) {
            let (time, value, key) = black_box((1, 1.0, 1));
            SimdLevel::default().vectorize(
                #[inline(always)]
                || {
                    times[..rows].fill(time);
                    values[..rows].fill(value);
                    keys[..rows].fill(key);
                },
            );
            black_box((&times, &values, &keys));
        }
    })
}

fn pack(batches: &[RecordBatch]) -> Result<Vec<u8>> {
    let mut sorter = Sorter::new(sort::Options::default());
    batches.iter().try_for_each(|batch| sorter.write_arrow(batch))?;
    Ok(sorter.finish(Vec::new())?)
}
