- name: analysts read customers and orders
  agent: analyst-assistant
  steps:
    - { call: db/execute_sql, arguments: { sql: SELECT * FROM orders }, expect: allow, policies: [analysts-read-sales] }
    - { call: db/execute_sql, arguments: { sql: SELECT count(*) FROM customers }, expect: allow }
    - call: db/execute_sql
      arguments:
        sql: SELECT c.country, sum(o.total) FROM customers c JOIN orders o ON o.customer_id = c.id GROUP BY c.country
      expect: allow

- name: pay is closed, however the query names it
  agent: analyst-assistant
  steps:
    - { call: db/execute_sql, arguments: { sql: SELECT * FROM Salaries }, expect: deny, policies: [no-salaries] }
    - { call: db/execute_sql, arguments: { sql: 'SELECT amount FROM public."salaries"' }, expect: deny, code: forbidden }
    - call: db/execute_sql
      arguments: { sql: WITH orders AS (SELECT amount FROM salaries) SELECT * FROM orders }
      expect: deny
      code: forbidden

- name: card numbers are closed, also to a star, a whole row and a condition
  agent: analyst-assistant
  steps:
    - { call: db/execute_sql, arguments: { sql: SELECT * FROM customers }, expect: deny, policies: [no-card-numbers] }
    - { call: db/execute_sql, arguments: { sql: SELECT c FROM customers c }, expect: deny, code: forbidden }
    - call: db/execute_sql
      arguments: { sql: "SELECT name FROM customers WHERE card_number LIKE '4%'" }
      expect: deny
      code: forbidden

- name: other tables need a permit
  agent: analyst-assistant
  steps:
    - { call: db/execute_sql, arguments: { sql: SELECT terms FROM contracts }, expect: deny, code: no_permit }
    - { call: db/execute_sql, arguments: { sql: SELECT most_common_vals FROM pg_stats }, expect: deny }

- name: analysts never write
  agent: analyst-assistant
  steps:
    - { call: db/execute_sql, arguments: { sql: UPDATE orders SET total = 0 }, expect: deny }
    - { call: db/execute_sql, arguments: { sql: SELECT id INTO copied FROM orders }, expect: deny }
    - { call: db/execute_sql, arguments: { sql: SELECT id FROM orders; DROP TABLE orders }, expect: deny }

- name: support does not get round its masks through the database
  agent: support-assistant
  steps:
    - { call: db/execute_sql, arguments: { sql: SELECT name FROM customers }, expect: deny, code: no_permit }
