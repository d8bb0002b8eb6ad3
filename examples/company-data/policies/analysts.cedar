// A query is judged for each table and column that it touches, so a table that is added later stays closed.
@id("analysts-read-sales")
@reason("Analysts can select from the tables customers and orders.")
permit (
  principal in Group::"analysts",
  action == Action::"db/execute_sql",
  resource
)
when
{
  context.access == "select" &&
  resource in [Table::"public.customers", Table::"public.orders"]
};

// These two hold whatever another permit says.
@id("no-salaries")
@reason("Pay is not available to agents.")
forbid (
  principal,
  action,
  resource in Table::"public.salaries"
);

@id("no-card-numbers")
@reason("Name the columns that you need, and leave out card_number.")
forbid (
  principal,
  action,
  resource in Column::"public.customers.card_number"
);
