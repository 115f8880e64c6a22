http: {enabled: false}
logger: {level: warn}
metrics: {none: {}}
shutdown_timeout: 1s

input:
  batched:
    child:
      <%- if .Hook %>
      http_server: {address: "127.0.0.1:<% .Hook %>", path: /readings}
      <%- else %>
      mqtt:
        urls: ["tcp://<% .Broker %>"]
        client_id: bento_in
        topics: [plant/+/telemetry]
        qos: 1
      <%- end %>
    # A batch larger than the window would always wait for its period.
    policy: {count: <% if .Hook %>32<% else if lt .Window 1000 %>10<% else %>500<% end %>, period: 20ms}

pipeline:
  processors:
    - mapping: |
        <%- if eq .Variant "xml" %>
        let r = content().string().parse_xml(cast: true).reading
        root = if $r.temp > 20 { {"device": $r.device, "seq": $r.seq, "temp": $r.temp} } else { deleted() }
        <%- else if eq .Variant "csv" %>
        let r = content().string().parse_csv(parse_header_row: false).index(0)
        let temp = $r.index(3).number()
        root = if $temp > 20 { {"device": $r.index(0), "seq": $r.index(1).number(), "temp": $temp} } else { deleted() }
        <%- else %>
        root = if this.temp > 20 { {"device": this.device, "seq": this.seq, "temp": this.temp} } else { deleted() }
        <%- end %>
    <%- if eq .Kind "route" %>
    - archive: {format: lines}
    <%- end %>

output:
  <%- if eq .Kind "bridge" %>
  mqtt:
    urls: ["tcp://<% .Broker %>"]
    client_id: bento_out
    topic: out/${! this.device }
    qos: 1
    max_in_flight: 64
  <%- else if eq .Kind "http" %>
  http_client: {url: "http://<% .Target %>/", verb: POST, max_in_flight: 8}
  <%- else %>
  file: {path: "<% .Target %>", codec: lines}
  <%- end %>
