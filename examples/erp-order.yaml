# An ERP pushes an order in as XML, and the machine that it names gets it over MQTT.
# When the machine has finished, the ERP gets a confirmation, again as XML.
broker:
  listen: ["mqtt://127.0.0.1:1883"]

webhooks: {listen: "127.0.0.1:8490"}

triggers:
  orders:
    webhook: {path: /orders, token: "${ORDERS_TOKEN:-change-this-token}"}
    decode: xml
    dedupe: {by: 'value.order["@id"]', within: 24h}   # the ERP sends again if it gets no answer
    map:
      order: value.order["@id"]
      machine: value.order.machine
      article: value.order.article
      quantity: number(value.order.quantity)
    service: machine
  finished:
    topic: plant/+/done
    decode: json
    map:
      confirmation:
        "@order": value.order
        machine: levels[1]
        good: value.good
        remark: value.remark
    service: erp

services:
  machine: {mqtt: {topic: "plant/{{ value.machine }}/order", qos: 1}}
  erp: {http: {url: "${ERP_URL:-http://127.0.0.1:8080/confirmations}"}, encode: xml}

tests:
  - name: an order reaches its machine once
    steps:
      - publish: &order
          topic: /orders
          payload: <order id="007"><machine>press</machine><article>R&amp;D lid</article><quantity>40</quantity></order>
      - publish: *order
      - expect:
          service: machine
          value: {order: "007", machine: press, article: R&D lid, quantity: 40}
          filled: {topic: plant/press/order}
      - expect_none: machine

  - name: the confirmation is XML, whatever the operator typed
    steps:
      - publish: {topic: plant/press/done, payload: {order: "007", good: 38, remark: "2 <bent> & scrapped"}}
      - expect:
          service: erp
          filled:
            payload: |-
              <?xml version="1.0" encoding="UTF-8"?>
              <confirmation order="007"><machine>press</machine><good>38</good><remark>2 &lt;bent&gt; &amp; scrapped</remark></confirmation>
