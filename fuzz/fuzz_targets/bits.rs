//! The bit reader against one that takes a bit at a time, and the writer against both.

#![no_main]

use silverpack::bits::{BitReader, BitWriter};
use silverpack_fuzz::reference::gorilla::Bits;

libfuzzer_sys::fuzz_target!(init: silverpack_fuzz::seed(env!("CARGO_BIN_NAME")), |data: &[u8]| {
    let (widths, bytes) = data.split_at(data.len() / 4);
    let (mut reader, mut plain, mut writer) = (BitReader::new(bytes, 0), Bits::new(bytes), BitWriter::default());
    for width in widths.iter().map(|&width| u32::from(width % 65)) {
        let _ = { reader }.varint();
        let (field, expected) = (reader.read(width), plain.field(width.into()));
        assert_eq!(reader.check().ok().map(|()| field), expected);
        if expected.is_none() {
            return;
        }
        writer.write(field, width);
    }
    let whole = writer.position() / 8;
    assert_eq!(writer.finish()[..whole], bytes[..whole]);
});
