//! A compact binary encoding for objects in the index: a tenth of their size in memory, and quick to decode.
//!
//! It never leaves the process, so it has no version. serde cannot make it: the serde form of these types is that of
//! Kubernetes, which spells out every field's name and each quantity as text.
//!
//! Two values pack to the same bytes only if they are equal. What is empty packs as the one byte 0, and a struct leaves
//! out such fields.

mod object;
#[cfg(test)]
mod tests;
mod text;
mod words;

use jiff::Timestamp;

use super::{IntOrPercent, Quantity, SortedMap};
use crate::text::Str;

/// How many of a value's texts can be referred to when they come again, as a workload's labels do in its selectors.
const MAX_RECALLED: usize = 24;

/// The bytes that values are packed into.
#[derive(Default)]
pub struct Packer {
    bytes: Vec<u8>,
    recalled: Vec<Str>,
}

impl Packer {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.recalled.clear();
    }
}

/// Reads back all the bytes of one `Packer`, from their start.
pub struct Unpacker<'a> {
    rest: &'a [u8],
    recalled: [&'a str; MAX_RECALLED],
    recalled_count: usize,
}

impl<'a> Unpacker<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, recalled: [""; MAX_RECALLED], recalled_count: 0 }
    }
}

/// A value that can be written as a few bytes.
pub trait Pack {
    fn pack(&self, out: &mut Packer);

    /// Reads what `pack` wrote, and moves `input` past it. No bytes at all read as the empty value.
    fn unpack(input: &mut Unpacker<'_>) -> Self;
}

/// Implements [`Pack`] for a struct, given all its fields: a bitmap of the non-empty fields, then their values.
macro_rules! pack_fields {
    ($name:ident { $($field:ident),* $(,)? }) => {
        const _: () = assert!(<[&str]>::len(&[$(stringify!($field)),*]) <= 64);

        impl $crate::model::Pack for $name {
            fn pack(&self, out: &mut $crate::model::Packer) {
                $crate::model::FieldWriter::new(out)$(.field(&self.$field))*.finish();
            }

            fn unpack(input: &mut $crate::model::Unpacker<'_>) -> Self {
                let _fields = &mut $crate::model::FieldReader::new(input);
                Self { $($field: _fields.field()),* }
            }
        }
    };
}
pub(crate) use pack_fields;

/// Packs the fields of one struct, of which there may be 64.
pub struct FieldWriter<'a> {
    out: &'a mut Packer,
    start: usize,
    present: u64,
    next_bit: u64,
}

impl<'a> FieldWriter<'a> {
    pub fn new(out: &'a mut Packer) -> Self {
        Self { start: out.bytes.len(), out, present: 0, next_bit: 1 }
    }

    pub fn field(mut self, value: &impl Pack) -> Self {
        let start = self.out.bytes.len();
        value.pack(self.out);
        if self.out.bytes[start..] == [0] {
            self.out.bytes.pop();
        } else {
            self.present |= self.next_bit;
        }
        self.next_bit <<= 1;
        self
    }

    /// Moves the bitmap in front of the fields: it is complete only now, but the reader needs it first.
    pub fn finish(self) {
        let end = self.out.bytes.len();
        self.present.pack(self.out);
        let added = self.out.bytes.len() - end;
        self.out.bytes[self.start..].rotate_right(added);
    }
}

/// Unpacks the fields of one struct, in the order in which they were packed.
pub struct FieldReader<'a, 'b> {
    input: &'a mut Unpacker<'b>,
    present: u64,
}

impl<'a, 'b> FieldReader<'a, 'b> {
    pub fn new(input: &'a mut Unpacker<'b>) -> Self {
        Self { present: u64::unpack(input), input }
    }

    pub fn field<T: Pack>(&mut self) -> T {
        let is_present = self.present & 1 == 1;
        self.present >>= 1;
        if is_present {
            return T::unpack(self.input);
        }
        // An absent field is read from no bytes, which gives its empty value.
        let rest = std::mem::take(&mut self.input.rest);
        let empty = T::unpack(self.input);
        self.input.rest = rest;
        empty
    }
}

/// Seven bits to a byte, the lowest first. The eighth says that more follow.
impl Pack for u64 {
    fn pack(&self, out: &mut Packer) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.bytes.push(rest as u8);
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = input.rest.split_off_first().copied().unwrap_or(0);
            number |= Self::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        number
    }
}

impl Pack for u32 {
    fn pack(&self, out: &mut Packer) {
        u64::from(*self).pack(out);
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        u64::unpack(input) as Self
    }
}

impl Pack for usize {
    fn pack(&self, out: &mut Packer) {
        (*self as u64).pack(out);
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        u64::unpack(input) as Self
    }
}

/// A negative number takes ten bytes, and hardly any field has one.
impl Pack for i64 {
    fn pack(&self, out: &mut Packer) {
        self.cast_unsigned().pack(out);
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        u64::unpack(input).cast_signed()
    }
}

impl Pack for bool {
    fn pack(&self, out: &mut Packer) {
        out.bytes.push(u8::from(*self));
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        u64::unpack(input) != 0
    }
}

impl<T: Pack> Pack for Option<T> {
    fn pack(&self, out: &mut Packer) {
        self.is_some().pack(out);
        if let Some(value) = self {
            value.pack(out);
        }
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        bool::unpack(input).then(|| T::unpack(input))
    }
}

impl<T: Pack> Pack for Box<T> {
    fn pack(&self, out: &mut Packer) {
        T::pack(self, out);
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        Self::new(T::unpack(input))
    }
}

impl<T: Pack> Pack for Vec<T> {
    fn pack(&self, out: &mut Packer) {
        self.len().pack(out);
        for item in self {
            item.pack(out);
        }
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        (0..usize::unpack(input)).map(|_| T::unpack(input)).collect()
    }
}

impl<V: Pack> Pack for SortedMap<V> {
    fn pack(&self, out: &mut Packer) {
        self.iter().len().pack(out);
        for (key, value) in self.iter() {
            key.pack(out);
            value.pack(out);
        }
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        (0..usize::unpack(input)).map(|_| (Str::unpack(input), V::unpack(input))).collect()
    }
}

impl Pack for Quantity {
    fn pack(&self, out: &mut Packer) {
        self.0.pack(out);
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        Self(i64::unpack(input))
    }
}

impl Pack for IntOrPercent {
    fn pack(&self, out: &mut Packer) {
        let (variant, number) = match *self {
            Self::Count(count) => (1_u64, count),
            Self::Percent(percent) => (2, percent),
            Self::Invalid => (3, 0),
        };
        variant.pack(out);
        number.pack(out);
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        match (u64::unpack(input), i64::unpack(input)) {
            (1, count) => Self::Count(count),
            (2, percent) => Self::Percent(percent),
            _ => Self::Invalid,
        }
    }
}

impl Pack for Timestamp {
    fn pack(&self, out: &mut Packer) {
        FieldWriter::new(out).field(&self.as_second()).field(&i64::from(self.subsec_nanosecond())).finish();
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        let mut fields = FieldReader::new(input);
        Self::new(fields.field(), fields.field::<i64>() as i32).unwrap_or_default()
    }
}
