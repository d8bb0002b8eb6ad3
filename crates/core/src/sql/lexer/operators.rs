//! Punctuation and operators. Which operator joins two values changes nothing that a query touches, so most of them
//! become the same token.

use sqlparser::tokenizer::Token;

use super::SqlLexer;
use crate::sql::{QueryResult, SqlDialect, refuse};
use crate::text::prefix;

impl SqlLexer<'_> {
    pub(super) fn symbol(&mut self, byte: u8) -> QueryResult<Token> {
        let is_postgres = self.dialect == SqlDialect::Postgres;
        let (length, token) = match (byte, self.byte(1)) {
            (b',', _) => (1, Token::Comma),
            (b'(', _) => (1, Token::LParen),
            (b')', _) => (1, Token::RParen),
            (b'.', _) => (1, Token::Period),
            (b'[', _) if is_postgres => (1, Token::LBracket),
            (b']', _) if is_postgres => (1, Token::RBracket),
            (b':', Some(b':')) if is_postgres => (2, Token::DoubleColon),
            (b':', Some(b'=')) if is_postgres => (2, Token::RArrow),
            (b':', _) if is_postgres => (1, Token::Colon),
            _ => match if is_postgres { self.postgres_operator() } else { self.operator() } {
                Some(found) => found,
                None => return refuse(self.offset, "this character or operator is not understood"),
            },
        };
        self.offset += length;
        Ok(token)
    }

    fn operator(&self) -> Option<(usize, Token)> {
        let is_mysql = self.dialect == SqlDialect::Mysql;
        Some(match self.rest().as_bytes() {
            [b'-', b'>', b'>', ..] => (3, Token::StringConcat),
            [b'<', b'=', b'>', ..] if is_mysql => (3, Token::Neq),
            [b'<' | b'>' | b'!' | b'=', b'=', ..] | [b'<', b'>', ..] => (2, Token::Neq),
            [b'-' | b'>', b'>', ..] | [b'<', b'<', ..] | [b'|', b'|', ..] | [b'&', b'&', ..] => {
                (2, Token::StringConcat)
            }
            [b'=', ..] => (1, Token::Eq),
            [b'<' | b'>', ..] => (1, Token::Neq),
            [b'*', ..] => (1, Token::Mul),
            [b'+' | b'-', ..] => (1, Token::Minus),
            [b'/' | b'%' | b'&' | b'|' | b'^', ..] => (1, Token::Div),
            [b'~' | b'!', ..] => (1, Token::Tilde),
            _ => return None,
        })
    }

    /// Users can define operators, which call functions. Only those that PostgreSQL and pgvector come with are known.
    fn postgres_operator(&self) -> Option<(usize, Token)> {
        const LONGER_THAN_ANY: usize = 8;
        let run = prefix(self.rest(), LONGER_THAN_ANY);
        let end =
            run.char_indices().chain((run.len() == self.rest().len()).then_some((run.len(), ' '))).find(|(at, c)| {
                let starts_comment = matches!((c, self.byte(at + 1)), ('-', Some(b'-')) | ('/', Some(b'*')));
                starts_comment || !"+-*/<>=~!@#%^&|`?".contains(*c)
            });
        let mut operator = run.get(..end?.0)?;
        // `a<-1` compares with -1.
        if operator.len() > 1 && !operator.contains(|c| "~!@#%^&|`?".contains(c)) {
            operator = operator.get(..operator.trim_end_matches(['+', '-']).len().max(1))?;
        }
        let token = match operator {
            "=" => Token::Eq,
            "*" => Token::Mul,
            "+" | "-" => Token::Minus,
            "=>" => Token::RArrow,
            "<" | ">" | "<=" | ">=" | "<>" | "!=" => Token::Neq,
            "~" | "~*" | "!~" | "!~*" | "~~" | "~~*" | "!~~" | "!~~*" | "@" | "|/" | "||/" => Token::Tilde,
            "/" | "%" | "^" | "&" | "|" | "#" | "<<" | ">>" | "<<=" | ">>=" | "||" | "&&" | "@>" | "<@" | "^@"
            | "->" | "->>" | "#>" | "#>>" | "#-" | "?" | "?|" | "?&" | "@?" | "@@" | "&<" | "&>" | "-|-" | "<->"
            | "<=>" | "<#>" => Token::StringConcat,
            _ => return None,
        };
        Some((operator.len(), token))
    }
}
