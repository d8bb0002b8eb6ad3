//! Statements that change rows: `INSERT`, `UPDATE`, `DELETE`, `MERGE` and `TRUNCATE`.

use smallvec::smallvec;
use sqlparser::ast::{
    Assignment, AssignmentTarget, CascadeOption, ConflictTarget, Delete, FromTable, Insert, Merge, MergeAction,
    MergeInsertKind, MergeUpdateKind, ObjectName, OnConflict, OnConflictAction, OnInsert, OutputClause, SelectItem,
    SetExpr, SqliteOnConflict, Statement, TableFactor, TableObject, Truncate, Update, UpdateTableFromKind,
};

use super::query::QueryOutput;
use super::scope::{QueryScope, QueryWalker, RelationSource, SqlRelation};
use super::touched::TableNumber;
use super::{EVERY_NAME, QueryResult, SqlAccess, SqlDialect};

impl<'a> QueryWalker<'a> {
    pub(super) fn change(&mut self, statement: &'a Statement) -> QueryResult<QueryOutput<'a>> {
        self.scopes.push(QueryScope::default());
        let returning = match statement {
            Statement::Insert(insert) => self.insert(insert)?,
            Statement::Update(update) => self.update(update)?,
            Statement::Delete(delete) => self.delete(delete)?,
            Statement::Merge(merge) => self.merge(merge)?,
            _ => return self.not_understood("this kind of statement"),
        };
        // PostgreSQL's names for a row before and after the change.
        if self.dialect == SqlDialect::Postgres {
            self.name_target(&["old", "new"]);
        }
        let is_mysql_insert = self.dialect == SqlDialect::Mysql && matches!(statement, Statement::Insert(_));
        self.returned_table = self.relations().first().and_then(SqlRelation::table).filter(|_| is_mysql_insert);
        let columns = self.projection(returning.unwrap_or_default())?;
        self.returned_table = None;
        self.scopes.pop();
        Ok(QueryOutput { columns, ..QueryOutput::default() })
    }

    fn name_target(&mut self, names: &[&'a str]) {
        if let Some(target) = self.scopes.last_mut().and_then(|scope| scope.relations.first_mut()) {
            target.names.extend_from_slice(names);
        }
    }

    /// Gives its `RETURNING`, as the next three do.
    fn insert(&mut self, insert: &'a Insert) -> QueryResult<Option<&'a [SelectItem]>> {
        #[rustfmt::skip]
        let Insert {
            insert_token, optimizer_hints: _, or, ignore: _, into: _, table: TableObject::TableName(name), table_alias,
            columns, by_name: false, overwrite: false, source, assignments, partitioned: None, after_columns: _,
            overriding: _, has_table_keyword: false, on, returning, output: None, replace_into, priority: _,
            insert_alias, settings: None, format_clause: None, multi_table_insert_type: None,
            multi_table_into_clauses: _, multi_table_when_clauses: _, multi_table_else_clause: None,
        } = insert else { return self.not_understood("this form of `INSERT`") };
        self.move_to(&insert_token.0.span);
        let (schema, own_name) = self.object_name(name)?;
        let table = self.table_in(schema, own_name)?;
        self.write_table(table, SqlAccess::Insert)?;
        if *replace_into || matches!(or, Some(SqliteOnConflict::Replace)) {
            self.write_table(table, SqlAccess::Delete)?;
        }
        self.write_columns(table, columns, SqlAccess::Insert)?;
        if columns.is_empty() && assignments.is_empty() {
            self.use_column(table, EVERY_NAME, SqlAccess::Insert);
        }
        let mut target =
            SqlRelation { names: smallvec![own_name], source: RelationSource::Table(table), columns: Vec::new() };
        if let Some(alias) = table_alias {
            target.names.push(self.name(&alias.alias)?);
        }
        if let Some(alias) = insert_alias {
            self.require(alias.col_aliases.iter().all(Vec::is_empty), "an alias for the inserted columns")?;
            target.names.push(self.object_name(&alias.row_alias)?.1);
        }
        // In MySQL, the values can read the new row, and `ON DUPLICATE KEY` can read the source's tables.
        let is_mysql = self.dialect == SqlDialect::Mysql;
        let (values, query) = match source.as_deref() {
            Some(source) if is_mysql && matches!(*source.body, SetExpr::Values(_)) => (Some(source), None),
            source => (None, source),
        };
        let sources = query.map(|query| self.query(query)).transpose()?.unwrap_or_default().relations;
        self.add_relation(target);
        values.map(|values| self.query(values)).transpose()?;
        self.assign(assignments, &[table], SqlAccess::Insert)?;
        match on {
            None => {}
            Some(OnInsert::OnConflict(conflict)) if !is_mysql => self.on_conflict(table, conflict)?,
            Some(OnInsert::DuplicateKeyUpdate(assignments)) if is_mysql => {
                sources.into_iter().for_each(|relation| self.add_relation(relation));
                self.assign(assignments, &[table], SqlAccess::Update)?;
            }
            Some(_) => return self.not_understood("this `ON` after `INSERT`"),
        }
        Ok(returning.as_deref())
    }

    fn on_conflict(&mut self, table: TableNumber, conflict: &'a OnConflict) -> QueryResult {
        match &conflict.conflict_target {
            Some(ConflictTarget::Columns { columns, predicate }) => {
                for column in columns {
                    let name = self.name(column)?;
                    self.use_column(table, name, SqlAccess::Select);
                }
                self.expressions(predicate)?;
            }
            Some(ConflictTarget::OnConstraint(_)) => self.use_column(table, EVERY_NAME, SqlAccess::Select),
            None => {}
        }
        let OnConflictAction::DoUpdate(update) = &conflict.action else { return Ok(()) };
        self.name_target(&["excluded"]);
        self.assign(&update.assignments, &[table], SqlAccess::Update)?;
        self.expressions(&update.selection)
    }

    fn update(&mut self, update: &'a Update) -> QueryResult<Option<&'a [SelectItem]>> {
        #[rustfmt::skip]
        let Update {
            update_token, optimizer_hints: _, table, on_cluster: None, assignments, from, selection, returning,
            output: None, or, order_by, limit, settings: None,
        } = update else { return self.not_understood("this form of `UPDATE`") };
        self.move_to(&update_token.0.span);
        self.require(table.joins.is_empty() || self.dialect == SqlDialect::Mysql, "a join before `SET`")?;
        self.join_all(std::iter::once(table), true)?;
        let tables = self.targets()?;
        match from {
            Some(UpdateTableFromKind::AfterSet(from)) => self.join_all(from.iter(), false)?,
            Some(UpdateTableFromKind::BeforeSet(_)) => return self.not_understood("`FROM` before `SET`"),
            None => {}
        }
        self.assign(assignments, &tables, SqlAccess::Update)?;
        if matches!(or, Some(SqliteOnConflict::Replace)) {
            tables.iter().try_for_each(|table| self.write_table(*table, SqlAccess::Delete))?;
        }
        self.expressions(selection.iter().chain(limit))?;
        self.order(order_by)?;
        Ok(returning.as_deref())
    }

    /// The tables in the innermost scope. Where MySQL joins several, it reads them all.
    fn targets(&mut self) -> QueryResult<Vec<TableNumber>> {
        let tables: Vec<_> = self.relations().iter().filter_map(SqlRelation::table).collect();
        let is_joined = self.relations().len() > 1;
        self.require(!tables.is_empty() && (!is_joined || self.dialect == SqlDialect::Mysql), "what this changes")?;
        tables.iter().filter(|_| is_joined).for_each(|table| self.touched.add_table(*table, SqlAccess::Select));
        Ok(tables)
    }

    /// The tables in the innermost scope that a name before a column, or after `DELETE`, may mean.
    fn targets_called(&mut self, name: &str) -> QueryResult<Vec<TableNumber>> {
        self.spend(self.relations().len())?;
        let called = self.relations().iter().filter(|relation| relation.may_be_called(name));
        match called.map(SqlRelation::table).collect::<Option<Vec<_>>>() {
            Some(tables) if !tables.is_empty() => Ok(tables),
            _ => self.refuse("no table of the statement has this name"),
        }
    }

    fn assign(&mut self, assignments: &'a [Assignment], tables: &[TableNumber], access: SqlAccess) -> QueryResult {
        for assignment in assignments {
            let columns = match &assignment.target {
                AssignmentTarget::ColumnName(column) => std::slice::from_ref(column),
                AssignmentTarget::Tuple(columns) => columns.as_slice(),
            };
            for column in columns {
                let named = match self.object_name(column)? {
                    (Some(qualifier), _) if tables.len() > 1 => Some(self.targets_called(qualifier)?),
                    (Some(qualifier), _) if self.dialect == SqlDialect::Mysql => {
                        self.targets_called(qualifier).map(|_| None)?
                    }
                    _ => None,
                };
                for table in named.as_deref().unwrap_or(tables) {
                    self.write_columns(*table, std::slice::from_ref(column), access)?;
                }
            }
            self.expression(&assignment.value)?;
        }
        Ok(())
    }

    fn write_columns(&mut self, table: TableNumber, columns: &'a [ObjectName], access: SqlAccess) -> QueryResult {
        for column in columns {
            let (_, last) = self.object_name(column)?;
            // In PostgreSQL, `a.b` is a field of the column `a`.
            let first = column.0.first().and_then(|part| part.as_ident()).map(|first| first.value.as_str());
            self.write_table(table, access)?;
            self.use_column(table, first.filter(|_| self.dialect == SqlDialect::Postgres).unwrap_or(last), access);
        }
        Ok(())
    }

    fn delete(&mut self, delete: &'a Delete) -> QueryResult<Option<&'a [SelectItem]>> {
        #[rustfmt::skip]
        let Delete {
            delete_token, optimizer_hints: _, tables: named, from: FromTable::WithFromKeyword(from), on_cluster: None,
            using, selection, returning, output: None, order_by, limit, settings: None,
        } = delete else { return self.not_understood("this form of `DELETE`") };
        self.move_to(&delete_token.0.span);
        let mut named: Vec<_> = named.iter().collect();
        match (self.dialect, using) {
            // `DELETE FROM a USING a JOIN b` names its targets as `DELETE a FROM a JOIN b` does.
            (SqlDialect::Mysql, Some(using)) if named.is_empty() => {
                for item in from {
                    match &item.relation {
                        TableFactor::Table { name, alias: None, args: None, .. } if item.joins.is_empty() => {
                            named.push(name)
                        }
                        _ => return self.not_understood("this form of `DELETE`"),
                    }
                }
                self.join_all(using.iter(), true)?;
            }
            (SqlDialect::Mysql, None) => self.join_all(from.iter(), true)?,
            (SqlDialect::Postgres | SqlDialect::Sqlite, _) if named.is_empty() => self.join_all(from.iter(), true)?,
            _ => return self.not_understood("this form of `DELETE`"),
        }
        let mut tables = self.targets()?;
        tables.retain(|_| named.is_empty());
        for name in named {
            let (_, name) = self.object_name(name)?;
            tables.extend(self.targets_called(name)?);
        }
        tables.into_iter().try_for_each(|table| self.write_table(table, SqlAccess::Delete))?;
        if self.dialect != SqlDialect::Mysql {
            self.join_all(using.iter().flatten(), false)?;
        }
        self.expressions(selection.iter().chain(limit))?;
        self.order(order_by)?;
        Ok(returning.as_deref())
    }

    fn merge(&mut self, merge: &'a Merge) -> QueryResult<Option<&'a [SelectItem]>> {
        let Merge { merge_token, optimizer_hints: _, into: _, table, source, on, clauses, output } = merge;
        self.move_to(&merge_token.0.span);
        self.require(self.dialect == SqlDialect::Postgres, "`MERGE`")?;
        self.join_one(table, true)?;
        let tables = self.targets()?;
        let Some(table) = tables.first().copied() else { return self.not_understood("what this changes") };
        self.touched.add_table(table, SqlAccess::Select);
        self.join_one(source, false)?;
        self.expression(on)?;
        for clause in clauses {
            self.move_to(&clause.when_token.0.span);
            self.expressions(&clause.predicate)?;
            match &clause.action {
                MergeAction::Insert(insert) => {
                    let (MergeInsertKind::Values(values), None) = (&insert.kind, &insert.insert_predicate) else {
                        return self.not_understood("this action");
                    };
                    self.write_table(table, SqlAccess::Insert)?;
                    self.write_columns(table, &insert.columns, SqlAccess::Insert)?;
                    if insert.columns.is_empty() {
                        self.use_column(table, EVERY_NAME, SqlAccess::Insert);
                    }
                    values.rows.iter().try_for_each(|row| self.expressions(&row.content))?;
                }
                MergeAction::Update(update) => match (&update.kind, &update.update_predicate, &update.delete_predicate)
                {
                    (MergeUpdateKind::Set(assignments), None, None) => {
                        self.assign(assignments, &tables, SqlAccess::Update)?
                    }
                    _ => return self.not_understood("this action"),
                },
                MergeAction::Delete { .. } => self.write_table(table, SqlAccess::Delete)?,
                MergeAction::DoNothing { .. } => {}
            }
        }
        match output {
            Some(OutputClause::Returning { select_items, .. }) => Ok(Some(select_items)),
            Some(OutputClause::Output { .. }) => self.not_understood("`OUTPUT`"),
            None => Ok(None),
        }
    }

    pub(super) fn truncate(&mut self, truncate: &'a Truncate) -> QueryResult {
        self.require(truncate.partitions.is_none() && truncate.on_cluster.is_none(), "this form of `TRUNCATE`")?;
        self.refuse_cascade(matches!(truncate.cascade, Some(CascadeOption::Cascade)))?;
        truncate.table_names.iter().try_for_each(|target| {
            let table = self.table(&target.name)?;
            self.write_table(table, SqlAccess::Delete)
        })
    }
}
