//! Refuses a query whose tree is so deep that planning it would overflow the stack, or never end.
//!
//! The parser limits brackets, but not a chain such as `1 + 1 + …`, so this counts tokens before any tree is built.

use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{TableFactor, Visit, Visitor};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

const LONGEST_CHAIN: usize = 2000;
const MOST_PARTS: usize = 500;

/// What lies between two brackets, or between CASE and END.
#[derive(Default)]
struct Level {
    is_case: bool,
    /// The operators since the last comma.
    chain: usize,
    longest_chain: usize,
}

pub fn check_text(query: &str) -> Result<()> {
    // The parser has the better message for a text that has no tokens.
    let tokens = Tokenizer::new(&GenericDialect, query).tokenize().unwrap_or_default();
    let (mut level, mut around, mut set_operations) = (Level::default(), Vec::<Level>::new(), 0);
    for token in &tokens {
        let keyword = if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
        match (token, keyword) {
            (Token::LParen | Token::LBracket | Token::LBrace, _) | (_, Keyword::CASE) => {
                around.push(std::mem::replace(
                    &mut level,
                    Level { is_case: keyword == Keyword::CASE, ..Level::default() },
                ));
                ensure!(around.len() <= LONGEST_CHAIN, too_deep());
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) | (_, Keyword::END)
                if (keyword != Keyword::END || level.is_case) && !around.is_empty() =>
            {
                let inside = level.longest_chain;
                level = around.pop().unwrap_or_default();
                level.chain += 1 + inside;
            }
            (Token::Comma, _) => level.chain = 0,
            (_, Keyword::WHEN) if level.is_case => level.chain = 0,
            (_, Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::MINUS) => {
                (set_operations, level.chain) = (set_operations + 1, 0);
            }
            (Token::Word(_), Keyword::NoKeyword) => {}
            (Token::Whitespace(_) | Token::Number(..) | Token::SingleQuotedString(_), _) => {}
            _ => level.chain += 1,
        }
        level.longest_chain = level.longest_chain.max(level.chain);
        ensure!(level.chain <= LONGEST_CHAIN, too_deep());
    }
    check_parts(set_operations)
}

/// Each table in a FROM, of the query or of a WITH, may add a level to the plan.
pub fn check_tables(mut statement: &Statement) -> Result<()> {
    struct Count(usize);
    impl Visitor for Count {
        type Break = ();
        fn pre_visit_table_factor(&mut self, _: &TableFactor) -> ControlFlow<()> {
            self.0 += 1;
            ControlFlow::Continue(())
        }
    }
    while let Statement::Explain(explain) = statement {
        statement = &explain.statement;
    }
    let mut count = Count(0);
    if let Statement::Statement(statement) = statement {
        _ = statement.visit(&mut count);
    }
    check_parts(count.0)
}

fn too_deep() -> String {
    format!(
        "the query chains more than {LONGEST_CHAIN} operators, which is the limit; for many values use IN (…), or join a --table"
    )
}

fn check_parts(count: usize) -> Result<()> {
    ensure!(
        count <= MOST_PARTS,
        "the query has more than {MOST_PARTS} tables or unions, which is the limit; for many rows use VALUES, or a --table"
    );
    Ok(())
}
