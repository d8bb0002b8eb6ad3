- name: support sees a customer without addresses and card numbers
  agent: support-assistant
  steps:
    - call: crm/get_customer
      arguments: { id: 1 }
      expect: allow
      result: &customer
        name: Example Bakery
        address: { street: Musterweg 12, city: Berlin }
        notes: Write to owner@bakery.example, who pays with 4111 1111 1111 1111.
      masked_result:
        name: Example Bakery
        address: "[masked]"
        notes: Write to [masked], who pays with [masked].

- name: billing sees the whole record
  agent: billing-assistant
  steps:
    - { call: crm/get_customer, arguments: { id: 1 }, expect: allow, masks: [], result: *customer, masked_result: *customer }

- name: analysts do not use the API
  agent: analyst-assistant
  steps:
    - { call: crm/get_customer, arguments: { id: 1 }, expect: deny, code: no_permit }
