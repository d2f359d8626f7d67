//! Cuts SQL text into statements.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, Tokenizer};

/// SQL text, cut at the semicolons that are outside strings, quoted names and comments.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Script<'a> {
    /// The statements, without their semicolons and the comments before them.
    pub statements: Vec<&'a str>,
    /// Whether the last statement has its semicolon.
    pub is_complete: bool,
}

impl<'a> Script<'a> {
    /// Cuts `text`. Whatever is wrong with a statement shows when it is planned.
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Vec::new();
        let is_legible = Tokenizer::new(&GenericDialect, text).tokenize_with_location_into_buf(&mut tokens).is_ok();
        let mut places = places(text).peekable();
        let mut offset_of = |location: Location| {
            while places.next_if(|(place, _)| *place < location).is_some() {}
            places.peek().map_or(text.len(), |(_, offset)| *offset)
        };
        let (mut statements, mut start) = (Vec::new(), None);
        for token in &tokens {
            match (&token.token, start) {
                (Token::SemiColon, _) => {
                    statements.extend(start.take().map(|start| &text[start..offset_of(token.span.start)]));
                }
                (Token::Whitespace(_), _) | (_, Some(_)) => {}
                (_, None) => start = Some(offset_of(token.span.start)),
            }
        }
        if !is_legible && start.is_none() {
            start = Some(tokens.last().map_or(0, |last| offset_of(last.span.end)));
        }
        statements.extend(start.map(|start| &text[start..]));
        Self { statements, is_complete: start.is_none() }
    }
}

/// The line and column of each character, with its offset.
fn places(text: &str) -> impl Iterator<Item = (Location, usize)> {
    text.char_indices().scan(Location::new(1, 1), |next, (offset, character)| {
        let place = *next;
        *next = match character {
            '\n' => Location::new(place.line + 1, 1),
            _ => Location::new(place.line, place.column + 1),
        };
        Some((place, offset))
    })
}
