//! Brace expansion, as in `src/{a,b}` and `{1..3}`.

use super::fields::WordPiece::{self, Bare, Quoted};

/// How many words one word may give.
pub(crate) const MAX_CHOICES: usize = 256;
const MAX_PIECES: usize = 512;

pub(crate) fn may_expand(pieces: &[WordPiece]) -> bool {
    let mut after_open = pieces.iter().skip_while(|piece| !piece.is_bare('{'));
    after_open.any(|piece| piece.is_bare(',') || piece.is_bare('.')) && after_open.any(|piece| piece.is_bare('}'))
}

/// The words that the braces give, in order. `None` if they are too many or of a form that is not followed.
/// `spend` is told how many pieces each part of the work reads, and may stop it.
pub(crate) fn expand(pieces: &[WordPiece], spend: &mut impl FnMut(usize) -> bool) -> Option<Vec<Vec<WordPiece>>> {
    if pieces.len() > MAX_PIECES || !spend(pieces.len()) {
        return None;
    }
    for (open, _) in pieces.iter().enumerate().filter(|(_, piece)| piece.is_bare('{')) {
        let (before, rest) = (pieces.get(..open)?, pieces.get(open + 1..)?);
        if rest.first().is_some_and(|next| next.is_bare('}')) {
            match before.last() {
                None => continue,
                // Bash skips this brace too if the blank was written with a backslash.
                Some(Quoted(text)) if text.ends_with(char::is_whitespace) => return None,
                Some(_) => {}
            }
        }
        spend(rest.len()).then_some(())?;
        let Some(BraceChoices { choices, after }) = group(rest) else { continue };
        let mut middles = Vec::new();
        match choices.as_slice() {
            [inside] => middles.extend(range(inside)?.iter().map(|text| text.chars().map(Bare).collect())),
            _ => {
                for choice in choices {
                    middles.extend(expand(choice, spend)?);
                    (middles.len() <= MAX_CHOICES).then_some(())?;
                }
            }
        }
        let ends = expand(after, spend)?;
        let count = middles.len() * ends.len();
        if count > MAX_CHOICES || !spend(count * pieces.len()) {
            return None;
        }
        let with_ends = middles.iter().flat_map(|middle| ends.iter().map(move |end| [before, middle, end].concat()));
        return Some(with_ends.collect());
    }
    Some(vec![pieces.to_vec()])
}

/// The choices between a pair of braces, and what follows them.
struct BraceChoices<'a> {
    choices: Vec<&'a [WordPiece]>,
    after: &'a [WordPiece],
}

/// Splits what follows a `{`. As in Bash, a `}` closes it only after a comma or `..`.
fn group(pieces: &[WordPiece]) -> Option<BraceChoices<'_>> {
    let is_at = |position: usize, letter| pieces.get(position).is_some_and(|piece| piece.is_bare(letter));
    let mut choices = Vec::new();
    let mut start = 0;
    let mut level = 0;
    let mut has_dots = false;
    for (position, piece) in pieces.iter().enumerate() {
        match piece {
            Bare('{') => level += 1,
            Bare('}') if level > 0 => level -= 1,
            Bare('}') if has_dots || !choices.is_empty() => {
                choices.push(pieces.get(start..position)?);
                return Some(BraceChoices { choices, after: pieces.get(position + 1..)? });
            }
            Bare(',') if level == 0 => {
                choices.push(pieces.get(start..position)?);
                start = position + 1;
            }
            Bare('.') if level == 0 => has_dots |= is_at(position + 1, '.') && !is_at(position + 2, '}'),
            _ => {}
        }
    }
    None
}

/// The values of `1..5` or `a..e`.
fn range(inside: &[WordPiece]) -> Option<Vec<String>> {
    let text: String = inside.iter().map(WordPiece::as_bare).collect::<Option<_>>()?;
    let (first, last) = text.split_once("..")?;
    if let ([first], [last]) = (first.as_bytes(), last.as_bytes())
        && [u8::is_ascii_lowercase, u8::is_ascii_uppercase].iter().any(|is_case| is_case(first) && is_case(last))
    {
        let letters = between(i32::from(*first), i32::from(*last))?;
        return letters.map(|code| Some(char::from(u8::try_from(code).ok()?).to_string())).collect();
    }
    let number = |text: &str| text.parse::<i32>().ok().filter(|number| number.to_string() == text);
    Some(between(number(first)?, number(last)?)?.map(|number| number.to_string()).collect())
}

fn between(first: i32, last: i32) -> Option<impl Iterator<Item = i32>> {
    let distance = u8::try_from(first.abs_diff(last)).ok()?;
    Some((0..=i32::from(distance)).map(move |offset| if first <= last { first + offset } else { first - offset }))
}

/// Whether the braces could put together an expansion that is not written, as `{$,}{x@P}` and `{Z..a}` do.
pub(crate) fn may_make_syntax(pieces: &[WordPiece]) -> bool {
    let ends_in_dollar = |pair: &[WordPiece]| matches!(pair, [Bare('$'), Bare(',' | '}')]);
    let spans_cases = |run: &[WordPiece]| match run {
        [Bare('{'), Bare(first), Bare('.'), Bare('.'), Bare(last)] => {
            first.is_ascii_lowercase() != last.is_ascii_lowercase()
        }
        _ => false,
    };
    pieces.windows(2).any(ends_in_dollar) || pieces.windows(5).any(spans_cases)
}
