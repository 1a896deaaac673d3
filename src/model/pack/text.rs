//! Packs a text. It starts with a number: an even one is twice the length of the text that follows, and an odd one
//! stands for a text that has come before, or for a common word.

use super::{MAX_RECALLED, Pack, Packer, Unpacker, words};
use crate::text::Str;

/// The limit keeps a few bytes from unpacking to very many. It is that of a label's value.
fn is_worth_recalling(text: &str) -> bool {
    (2..=63).contains(&text.len())
}

impl Pack for Str {
    fn pack(&self, out: &mut Packer) {
        if self.is_empty() {
            return out.bytes.push(0);
        }
        let earlier = out.recalled.iter().position(|text| text == self);
        if let Some(number) = earlier.or_else(|| Some(MAX_RECALLED + words::number_of(self)?)) {
            return (2 * number + 1).pack(out);
        }
        (2 * self.len()).pack(out);
        out.bytes.extend_from_slice(self.as_bytes());
        if is_worth_recalling(self) && out.recalled.len() < MAX_RECALLED {
            out.recalled.push(self.clone());
        }
    }

    fn unpack(input: &mut Unpacker<'_>) -> Self {
        let head = usize::unpack(input);
        if head % 2 == 1 {
            return match input.recalled.get(head / 2) {
                Some(text) => Self::new(text),
                None => Self::const_new(words::word(head / 2 - MAX_RECALLED)),
            };
        }
        let text = input.rest.split_off(..head / 2).and_then(|text| str::from_utf8(text).ok()).unwrap_or_default();
        if is_worth_recalling(text)
            && let Some(free) = input.recalled.get_mut(input.recalled_count)
        {
            *free = text;
            input.recalled_count += 1;
        }
        Self::new(text)
    }
}
