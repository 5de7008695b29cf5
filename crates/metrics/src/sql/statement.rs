//! From a query's text to its plan. A query may name files of `sql/` as tables, and may have `$parameters`.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use datafusion::catalog::view::ViewTable;
use datafusion::common::TableReference;
use datafusion::execution::SessionState;
use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{Array, Expr, Value, visit_expressions_mut};
use serde_json::Map;

use super::{depth, file};
use crate::settings::Settings;

pub type Parameters = Map<String, serde_json::Value>;

pub fn of_settings(settings: &Settings) -> Result<Parameters> {
    Ok(serde_json::from_value(serde_json::to_value(settings)?)?)
}

pub struct ParsedQuery {
    statement: Statement,
    /// The files that it reads, each after those that it reads in turn.
    views: Vec<(String, Statement)>,
    /// All else that it or those files read.
    pub tables: BTreeSet<TableReference>,
}

impl ParsedQuery {
    /// A name of which `is_table` holds never stands for a file, unless `.sql` follows it.
    pub fn new(state: &SessionState, text: &str, is_table: &dyn Fn(&str) -> bool) -> Result<Self> {
        depth::check_text(text)?;
        let statement = state.sql_to_statement(text, &state.config_options().sql_parser.dialect)?;
        depth::check_tables(&statement)?;
        let (mut views, mut tables) = (Vec::<(String, Statement)>::new(), BTreeSet::new());
        for reference in state.resolve_table_references(&statement)? {
            let name = reference.table();
            let Some(text) =
                name.strip_suffix(".sql").map_or_else(|| file(name).filter(|_| !is_table(name)), file)
            else {
                tables.insert(reference);
                continue;
            };
            let view = Self::new(state, text, is_table)?;
            tables.extend(view.tables);
            for (name, statement) in view.views.into_iter().chain([(name.to_owned(), view.statement)]) {
                if views.iter().all(|(known, _)| *known != name) {
                    views.push((name, statement));
                }
            }
        }
        Ok(Self { statement, views, tables })
    }

    /// The name of a file that it reads, if it reads any.
    pub fn last_file(&self) -> Option<&str> {
        self.views.last().map(|(name, _)| name.as_str())
    }

    /// Without their `$`.
    pub fn parameter_names(&mut self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        self.visit_parameters(|name, _| _ = names.insert(name));
        names
    }

    /// Puts values in the place of parameters. They enter the syntax tree, so no value is ever read as SQL.
    pub fn bind(&mut self, parameters: &Parameters) -> Result<()> {
        for name in self.parameter_names() {
            parameters.get(&name).with_context(|| {
                format!("the query needs a value for `${name}`; add --param {name}=VALUE")
            })?;
        }
        self.visit_parameters(|name, expression| *expression = literal(&parameters[&name]));
        Ok(())
    }

    fn visit_parameters(&mut self, mut visit: impl FnMut(String, &mut Expr)) {
        for mut statement in self.views.iter_mut().map(|(_, view)| view).chain([&mut self.statement]) {
            while let Statement::Explain(explain) = statement {
                statement = &mut explain.statement;
            }
            let Statement::Statement(statement) = statement else { continue };
            _ = visit_expressions_mut(statement, |expression| {
                if let Expr::Value(value) = expression
                    && let Value::Placeholder(placeholder) = &value.value
                {
                    visit(placeholder.trim_start_matches('$').to_owned(), expression);
                }
                ControlFlow::<()>::Continue(())
            });
        }
    }

    /// The session gains a view for each file.
    pub async fn plan(self, session: &SessionContext) -> Result<LogicalPlan> {
        // DataFusion loses a column when it pushes down `attributes['name']` from the condition of a join.
        session.state_ref().write().config_mut().options_mut().optimizer.enable_leaf_expression_pushdown =
            false;
        let plan = async |statement| {
            session
                .state()
                .statement_to_plan(statement)
                .await
                .map_err(|error| anyhow!(error.strip_backtrace()))
        };
        for (name, statement) in self.views {
            session.register_table(
                TableReference::bare(name),
                Arc::new(ViewTable::new(plan(statement).await?, None)),
            )?;
        }
        plan(self.statement).await
    }
}

pub fn only_query(plan: LogicalPlan) -> Result<LogicalPlan> {
    let read_only =
        SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    ensure!(read_only.verify_plan(&plan).is_ok(), "the lake is read-only in SQL: only queries are allowed");
    Ok(plan)
}

/// A number becomes text too, which SQL casts where it meets a number: an evaluation may be named `007`.
fn literal(value: &serde_json::Value) -> Expr {
    match value {
        serde_json::Value::Null => Expr::value(Value::Null),
        serde_json::Value::Array(items) => {
            Expr::Array(Array { elem: items.iter().map(literal).collect(), named: false })
        }
        serde_json::Value::String(text) => Expr::value(Value::SingleQuotedString(text.clone())),
        other => Expr::value(Value::SingleQuotedString(other.to_string())),
    }
}
