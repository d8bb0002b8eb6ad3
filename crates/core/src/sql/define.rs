//! Statements that define tables, views and indexes.

use smallvec::smallvec;
use sqlparser::ast::{
    AlterColumnOperation, AlterTable, AlterTableOperation, ColumnOption, CreateIndex, CreateTable, CreateTableOptions,
    CreateView, DropBehavior, Expr, ForeignKeyConstraint, Ident, IndexColumn, ObjectName, ObjectType,
    RenameTableNameKind, SqlOption, TableConstraint,
};

use super::names::ascii_lower;
use super::scope::{QueryScope, QueryWalker, RelationSource, SqlRelation};
use super::touched::TableNumber;
use super::{EVERY_NAME, QueryResult, SqlAccess, SqlDialect};
use crate::call::Effect;

impl<'a> QueryWalker<'a> {
    pub(super) fn refuse_temporary(&self, is_temporary: bool) -> QueryResult {
        match is_temporary {
            true => self.refuse("a temporary table hides others, which changes what later names mean"),
            false => Ok(()),
        }
    }

    pub(super) fn refuse_cascade(&self, cascades: bool) -> QueryResult {
        if cascades { self.refuse("`CASCADE` reaches tables that the query does not name") } else { Ok(()) }
    }

    /// Defines a table, and puts it in a scope of its own for the expressions that follow.
    fn define(&mut self, name: &'a ObjectName) -> QueryResult<TableNumber> {
        let (schema, own) = self.object_name(name)?;
        let table = self.table_in(schema, own)?;
        self.write_table(table, SqlAccess::Define)?;
        let relation = SqlRelation { names: smallvec![own], source: RelationSource::Table(table), columns: Vec::new() };
        self.scopes.push(QueryScope { relations: vec![relation], is_visible: false });
        Ok(table)
    }

    fn destroy(&mut self, table: TableNumber) -> QueryResult {
        self.touched.raise_effect(Effect::Irreversible);
        self.write_table(table, SqlAccess::Define)?;
        self.use_column(table, EVERY_NAME, SqlAccess::Define);
        Ok(())
    }

    pub(super) fn create_table(&mut self, create: &'a CreateTable) -> QueryResult {
        self.refuse_temporary(create.temporary)?;
        let relates = create.like.is_some() || create.inherits.is_some() || create.partition_of.is_some();
        let has_keys = create.partition_by.is_some() || create.primary_key.is_some() || create.order_by.is_some();
        self.require(!relates && !has_keys && create.clone.is_none(), "this form of `CREATE TABLE`")?;
        self.require(are_plain(&create.table_options), "an option of this table")?;
        create.query.as_deref().map(|query| self.query(query)).transpose()?;
        let table = self.define(&create.name)?;
        if create.or_replace {
            self.destroy(table)?;
        }
        for column in &create.columns {
            // The parser takes a clause that it does not know, such as MySQL's `(LIKE other)`, for a column.
            self.name(&column.name)?;
            column.options.iter().try_for_each(|option| self.column_option(&option.option))?;
        }
        create.constraints.iter().try_for_each(|constraint| self.constraint(constraint, false))
    }

    pub(super) fn create_view(&mut self, create: &'a CreateView) -> QueryResult {
        self.refuse_temporary(create.temporary)?;
        let is_plain = create.params.is_none() && create.to.is_none() && create.cluster_by.is_empty();
        self.require(is_plain && matches!(create.options, CreateTableOptions::None), "an option of this view")?;
        let output = self.query(&create.query)?;
        // Whoever may write to the view could write to its tables.
        if self.dialect != SqlDialect::Sqlite && !output.is_read_only && !create.materialized {
            for table in output.relations.iter().filter_map(SqlRelation::table) {
                self.write_table(table, SqlAccess::Delete)?;
                self.use_column(table, EVERY_NAME, SqlAccess::Insert);
                self.use_column(table, EVERY_NAME, SqlAccess::Update);
            }
        }
        let view = self.define(&create.name)?;
        if create.or_replace || create.or_alter { self.destroy(view) } else { Ok(()) }
    }

    pub(super) fn create_index(&mut self, create: &'a CreateIndex) -> QueryResult {
        self.require(create.with.is_empty() && create.alter_options.is_empty(), "an option of this index")?;
        // SQLite puts the table's schema before the name of the index.
        self.require(create.name.iter().all(|name| name.0.len() == 1), "a schema before the name of an index")?;
        let table = self.define(&create.table_name)?;
        self.index_columns(&create.columns)?;
        create.include.iter().try_for_each(|column| self.use_named(table, column, &[SqlAccess::Select]))?;
        self.expressions(&create.predicate)
    }

    /// The error of a unique index shows values, so its columns are read.
    fn index_columns(&mut self, columns: &'a [IndexColumn]) -> QueryResult {
        columns.iter().try_for_each(|column| match &column.column.expr {
            // SQLite takes a string for a column here.
            Expr::Value(_) => self.not_understood("a value in an index"),
            // In MySQL, `name(10)` is the start of a column.
            Expr::Function(call) if self.dialect == SqlDialect::Mysql => {
                let (_, name) = self.object_name(&call.name)?;
                self.read_from_all(0, name)
            }
            key => self.expression(key),
        })
    }

    fn use_named(&mut self, table: TableNumber, column: &'a Ident, accesses: &[SqlAccess]) -> QueryResult {
        let name = self.name(column)?;
        accesses.iter().for_each(|access| self.use_column(table, name, *access));
        self.spend(1)
    }

    pub(super) fn drop_objects(
        &mut self,
        kind: &ObjectType,
        names: &'a [ObjectName],
        cascades: bool,
        on_table: Option<&'a ObjectName>,
    ) -> QueryResult {
        self.refuse_cascade(cascades)?;
        for name in names {
            let table = match (kind, on_table) {
                (ObjectType::Table | ObjectType::View | ObjectType::MaterializedView, None) => self.table(name)?,
                (ObjectType::Index, Some(table)) => self.table(table)?,
                // The index may belong to any table.
                (ObjectType::Index, None) => {
                    let schema = self.object_name(name)?.0.unwrap_or(self.schema);
                    self.require(!schema.is_empty() && !schema.contains('.'), "this name")?;
                    self.every_table(schema)
                }
                _ => return self.not_understood("dropping anything but a table, a view or an index"),
            };
            self.destroy(table)?;
        }
        Ok(())
    }

    pub(super) fn alter_table(&mut self, alter: &'a AlterTable) -> QueryResult {
        let is_plain = alter.location.is_none() && alter.on_cluster.is_none() && alter.table_type.is_none();
        self.require(is_plain, "this form of `ALTER TABLE`")?;
        self.touched.raise_effect(Effect::Irreversible);
        let table = self.define(&alter.name)?;
        alter.operations.iter().try_for_each(|operation| self.alter(table, operation))
    }

    fn alter(&mut self, table: TableNumber, operation: &'a AlterTableOperation) -> QueryResult {
        use {AlterColumnOperation as Change, AlterTableOperation as Alter, SqlAccess::*};
        let cascades = |behavior: &Option<DropBehavior>| matches!(behavior, Some(DropBehavior::Cascade));
        match operation {
            Alter::AddColumn { column_def, .. } => {
                self.use_named(table, &column_def.name, &[Define])?;
                column_def.options.iter().try_for_each(|option| self.column_option(&option.option))
            }
            Alter::DropColumn { column_names, drop_behavior, .. } => {
                self.refuse_cascade(cascades(drop_behavior))?;
                column_names.iter().try_for_each(|column| self.use_named(table, column, &[Define]))
            }
            Alter::AddConstraint { constraint, .. } => self.constraint(constraint, true),
            Alter::DropConstraint { drop_behavior, .. }
            | Alter::DropPrimaryKey { drop_behavior }
            | Alter::DropForeignKey { drop_behavior, .. } => {
                self.refuse_cascade(cascades(drop_behavior)).and_then(|()| self.destroy(table))
            }
            Alter::DropIndex { .. } => self.destroy(table),
            // Under a new name, the values could be read and written past the rules on the old one.
            Alter::RenameColumn { old_column_name: old, new_column_name: new } => {
                self.use_named(table, old, &[Define, Select, Update])?;
                self.use_named(table, new, &[Define])
            }
            Alter::ChangeColumn { old_name: old, new_name: new, options, .. }
            | Alter::ModifyColumn { col_name: old @ new, options, .. } => {
                self.use_named(table, old, &[Define, Select, Update])?;
                self.use_named(table, new, &[Define])?;
                options.iter().try_for_each(|option| self.column_option(option))
            }
            Alter::RenameTable { table_name: RenameTableNameKind::As(new) | RenameTableNameKind::To(new) } => {
                self.rename_table(table, new)
            }
            Alter::AlterColumn { column_name, op } => {
                self.use_named(table, column_name, &[Define])?;
                match op {
                    Change::SetNotNull | Change::DropNotNull | Change::DropDefault => Ok(()),
                    Change::SetDefault { value } => self.expression(value),
                    Change::SetDataType { using, .. } => {
                        self.use_named(table, column_name, &[Select, Update]).and_then(|()| self.expressions(using))
                    }
                    _ => self.not_understood("this change to a column"),
                }
            }
            _ => self.not_understood("this change to a table"),
        }
    }

    fn rename_table(&mut self, table: TableNumber, new: &'a ObjectName) -> QueryResult {
        self.write_table(table, SqlAccess::Delete)?;
        for access in [SqlAccess::Define, SqlAccess::Select, SqlAccess::Insert, SqlAccess::Update] {
            self.use_column(table, EVERY_NAME, access);
        }
        // Only MySQL moves it to the connection's schema.
        let old_schema = self.touched.id_of(table).split('.').next().unwrap_or_default().to_owned();
        let (schema, name) = self.object_name(new)?;
        let kept = Some(old_schema.as_str()).filter(|_| self.dialect != SqlDialect::Mysql);
        let renamed = self.table_in(schema.or(kept), name)?;
        self.destroy(renamed)
    }

    fn column_option(&mut self, option: &'a ColumnOption) -> QueryResult {
        use ColumnOption as C;
        match option {
            C::Null | C::NotNull | C::PrimaryKey(_) | C::Unique(_) | C::CharacterSet(_) | C::Collation(_) => Ok(()),
            C::Comment(_) | C::DialectSpecific(_) | C::Invisible => Ok(()),
            C::Default(value) | C::OnUpdate(value) => self.expression(value),
            C::Generated { generation_expr, .. } => self.expressions(generation_expr),
            C::Check(check) => self.expression(&check.expr),
            C::ForeignKey(key) => self.foreign_key(key),
            _ => self.not_understood("an option of this column"),
        }
    }

    fn constraint(&mut self, constraint: &'a TableConstraint, has_rows: bool) -> QueryResult {
        let columns = match constraint {
            TableConstraint::Check(check) => return self.expression(&check.expr),
            TableConstraint::ForeignKey(key) => {
                for column in key.columns.iter().filter(|_| has_rows) {
                    self.name(column).and_then(|name| self.read_from_all(0, name))?;
                }
                return self.foreign_key(key);
            }
            TableConstraint::Unique(key) => &key.columns,
            TableConstraint::PrimaryKey(key) => &key.columns,
            TableConstraint::Index(key) => &key.columns,
            TableConstraint::FulltextOrSpatial(key) => &key.columns,
            _ => return self.not_understood("this constraint"),
        };
        let are_names = columns.iter().all(|it| matches!(it.column.expr, Expr::Identifier(_)));
        if has_rows || !are_names { self.index_columns(columns) } else { Ok(()) }
    }

    /// Whether a row can be inserted tells what the other table holds.
    fn foreign_key(&mut self, key: &'a ForeignKeyConstraint) -> QueryResult {
        let (schema, name) = self.object_name(&key.foreign_table)?;
        // MySQL and SQLite look for it beside the table that has the key.
        let own =
            self.relations().first().and_then(SqlRelation::table).filter(|_| self.dialect != SqlDialect::Postgres);
        let beside = own.and_then(|own| self.touched.id_of(own).split('.').next()).map(str::to_owned);
        let table = self.table_in(schema.or(beside.as_deref()), name)?;
        if key.referred_columns.is_empty() {
            self.use_column(table, EVERY_NAME, SqlAccess::Select);
        }
        key.referred_columns.iter().try_for_each(|column| self.use_named(table, column, &[SqlAccess::Select]))
    }
}

/// Other engines and options make a table a view of files, of other tables or of another server.
fn are_plain(options: &CreateTableOptions) -> bool {
    let is_plain = |option: &SqlOption| match option {
        SqlOption::Comment(_) => true,
        SqlOption::NamedParenthesizedList(engine) => {
            engine.values.is_empty() && engine.name.iter().any(|name| name.value.eq_ignore_ascii_case("innodb"))
        }
        SqlOption::KeyValue { key, .. } => key.0.iter().all(|part| {
            let name = ascii_lower(part.as_ident().map_or("", |name| name.value.as_str()));
            matches!(name.trim_start_matches("default "), "charset" | "character set" | "collate" | "auto_increment")
        }),
        _ => false,
    };
    match options {
        CreateTableOptions::None => true,
        CreateTableOptions::Plain(options) => options.iter().all(is_plain),
        _ => false,
    }
}
