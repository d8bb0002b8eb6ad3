-- Made-up rows, with the card networks' test numbers. PostgreSQL, MariaDB and SQLite all load this file.
CREATE TABLE customers (id integer PRIMARY KEY, name text, country text, card_number text);
CREATE TABLE orders (id integer PRIMARY KEY, customer_id integer, placed_on date, total integer);
CREATE TABLE salaries (employee text, amount integer);
CREATE TABLE contracts (partner text, terms text);

INSERT INTO customers VALUES (1, 'Example Bakery', 'DE', '4111111111111111'), (2, 'Sample Garage', 'NL', '5555555555554444');
INSERT INTO orders VALUES (1, 1, '2027-01-04', 120), (2, 1, '2027-02-01', 80), (3, 2, '2027-02-15', 45);
INSERT INTO salaries VALUES ('employee-1', 91000), ('employee-2', 64000);
INSERT INTO contracts VALUES ('Example Freight', 'net 30');
