- name: only an order that the run has found is refunded
  agent: support
  steps:
    - { call: shop/refund, arguments: { order: A-7 }, expect: deny, code: no_permit }
    - { call: shop/find_order, arguments: { customer: c-1 }, result: { order: A-7 }, expect: allow }
    - { call: shop/refund, arguments: { order: B-9 }, expect: deny, code: no_permit }
    - { call: shop/refund, arguments: { order: A-7 }, expect: allow }
