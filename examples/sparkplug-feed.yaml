# Every metric of every Sparkplug B edge node becomes a row. When a node or a device
# dies, each of its metrics gets a row that says it is stale.
broker:
  listen: ["mqtt://127.0.0.1:1883"]

triggers:
  metrics:
    topic: spBv1.0/#
    decode: sparkplug
    stages:
      - where: value.kind not in ["NCMD", "DCMD"]     # a command is not a measurement
      - each: value.metrics
      - where: value.name != "bdSeq" && !hasPrefix(value.name, "Node Control/")
      - map:
          source: parent.group + "/" + parent.node
          device: parent.device
          metric: value.name
          # A column has one type, so numbers go into one, and all else as JSON into another.
          number: 'type(value.value) in ["int", "float"] ? float(value.value) : null'
          other: 'type(value.value) in ["int", "float", "nil"] ? null : toJSON(value.value)'
          quality: value.quality
          time: value.time
    service: history

services:
  history:
    sql: {url: "${DATABASE_URL:-sqlite:plant.db}", table: metrics}

tests:
  - name: an alias gets its name, and a node's death makes its device's metrics stale
    start: 2026-02-11T08:00:05Z
    steps:
      # bdSeq = 0
      - publish: {topic: spBv1.0/north/NBIRTH/line1, hex: 0880b0dbddc433120b0a056264536571200458001800}
      # Force, with the alias 1 = 12.5
      - publish: {topic: spBv1.0/north/DBIRTH/line1/press, hex: 0880b0dbddc43312100a05466f7263651001200965000048411801}
      - expect:
          service: history
          value: {source: north/line1, device: press, metric: Force, number: 12.5, other: null, quality: good, time: "2026-02-11T08:00:00Z"}
      # alias 1 = 13.1
      - publish: {topic: spBv1.0/north/DDATA/line1/press, hex: 08e8b7dbddc433120910012009659a9951411802}
      - expect:
          service: history
          value: {source: north/line1, device: press, metric: Force, number: 13.1, other: null, quality: good, time: "2026-02-11T08:00:01Z"}
      # bdSeq = 0
      - publish: {topic: spBv1.0/north/NDEATH/line1, hex: 0880b0dbddc433120b0a05626453657120045800}
      - expect:
          service: history
          value: {source: north/line1, device: press, metric: Force, number: null, other: null, quality: stale, time: "2026-02-11T08:00:05Z"}
      - expect_none: history

  - name: an alias with no birth is a dead letter
    steps:
      - publish: {topic: spBv1.0/north/DDATA/line1/press, hex: 08e8b7dbddc433120910012009659a9951411802}
      - expect: {dead: metrics, error: the name of alias 1 is unknown}
