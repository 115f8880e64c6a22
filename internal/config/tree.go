package config

import (
	"os"
	"regexp"
	"slices"
	"time"

	"sluice/internal/config/testcase"
	"sluice/internal/device"
	"sluice/internal/input/event"
	"sluice/internal/input/webhook"
	"sluice/internal/mqtt/broker"
	"sluice/internal/mqtt/connection"
	"sluice/internal/plant"
	"sluice/internal/plant/point"
	"sluice/internal/plant/sparkplug"
	"sluice/internal/plant/topic"
	"sluice/internal/script"
	"sluice/internal/setting"
	"sluice/internal/storage/history"
	"sluice/internal/storage/jetstream"
	"sluice/internal/trigger"
	"sluice/internal/trigger/table"
)

// Local is the name of the embedded broker as a connection.
const Local = "local"

// Config is a whole config. After Check it does not change.
type Config struct {
	setting.Place
	Include     []string       `yaml:"include" doc:"Further config files, as globs that start at this file's folder."`
	DataDir     string         `yaml:"data_dir" default:"sluice-data" doc:"The folder of the store. One Sluice at a time may use it."`
	CommitEvery time.Duration  `yaml:"commit_every" min:"0s" max:"1m" doc:"Spares flash: messages are committed, acknowledged and delivered only this often, unless something cannot wait. By default, at once."`
	Node        string         `yaml:"node" doc:"This machine's name, for run_on and in a cluster. Default: the host name."`
	Console     Console        `yaml:"console" doc:"The web console, the API and the health checks."`
	Limits      Limits         `yaml:"limits" doc:"Limits on size."`
	History     history.Config `yaml:"history" doc:"How long messages are kept with what became of them; false keeps none."`

	Broker      *broker.Config                `yaml:"broker" doc:"The embedded broker, which is then the connection named local."`
	Webhooks    webhook.Listener              `yaml:"webhooks" doc:"Where the triggers' webhooks listen."`
	Devices     device.Config                 `yaml:"devices" doc:"What is kept of users' sensors and actuators."`
	Connections setting.Map[Connection]       `yaml:"connections" doc:"The brokers to connect to, by name."`
	Triggers    setting.Map[trigger.Config]   `yaml:"triggers" doc:"What to do with messages and events, by name."`
	Services    setting.Map[Service]          `yaml:"services" doc:"What triggers call, by name."`
	Tables      setting.Map[table.Config]     `yaml:"tables" doc:"Rows from a file or a database that triggers look up, by name."`
	Scripts     setting.Map[script.Config]    `yaml:"scripts" doc:"JavaScript files whose functions expressions call, by name."`
	Plant       plant.Config                  `yaml:",inline"`
	Sparkplug   setting.Map[sparkplug.Config] `yaml:"sparkplug" doc:"Sparkplug B edge nodes, which publish points as metrics, by name."`
	Cluster     *jetstream.Config             `yaml:"cluster" doc:"Share the work with other nodes, through NATS JetStream."`
	Tests       []testcase.Config             `yaml:"tests" doc:"Cases for sluice test."`

	// Files are those that the config was read from, and Warnings what is
	// allowed but probably not meant.
	Files []string
	// Sources has the content of each of Files, as it was read.
	Sources  map[string][]byte
	Warnings setting.Problems

	events    []event.Name
	points    map[string]*point.Config
	protected *setting.Protected

	// env looks up the variables of elements that are read back from the store.
	env func(name string) (string, bool)
}

// Console is the `console` section.
type Console struct {
	setting.Place
	Listen      string       `yaml:"listen" default:"127.0.0.1:8480" doc:"The address to listen on. One that is not loopback needs tls or behind_proxy."`
	TLS         *setting.TLS `yaml:"tls" doc:"The certificate to serve HTTPS with."`
	BehindProxy bool         `yaml:"behind_proxy" doc:"Says that a proxy in front of Sluice does the TLS."`
	Edit        bool         `yaml:"edit" doc:"Allows editing the config in the console. A config can start programs."`
}

// Limits is the `limits` section.
type Limits struct {
	setting.Place
	Message setting.Size `yaml:"message" default:"16MiB" min:"1" max:"256MiB" doc:"The largest payload. A larger one becomes a dead letter with its size and first bytes."`
	Disk    setting.Size `yaml:"disk" default:"10GiB" min:"1" doc:"The most that all backlogs, dead letters, broker queues and the devices' history together may take."`
	Memory  setting.Size `yaml:"memory" min:"64MiB" doc:"The memory that the process keeps within; large messages wait for their turn. The default is half of what the machine or its cgroup allows."`
}

// Connection is an element of `connections`.
type Connection struct {
	connection.Config `yaml:",inline"`
	Lifetime          *topic.Lifetime `yaml:"lifetime" doc:"How readers learn that this connection's retained topics are stale."`
	Was               string          `yaml:"was" doc:"The name that the connection had before. It keeps the client id and sessions of that name."`
}

// Check validates the whole config and compiles its expressions.
func (c *Config) Check(k *setting.Checker) {
	c.env = k.Env
	c.declare(k)
	c.checkRenames(k)
	c.DataDir = k.Path(c.DataDir)
	if c.DataDir == "" {
		k.Errorf(c.At("data_dir"), "data_dir is empty; name a folder, or leave the key out")
	}
	if c.Node == "" {
		c.Node, _ = os.Hostname()
	}
	k.CheckHTTPListener(c.Console.Place, c.Console.Listen, c.Console.TLS, c.Console.BehindProxy)
	for i := range c.Scripts {
		c.Scripts[i].Value.Check(k)
	}
	c.Webhooks.Check(k)
	if c.Broker != nil {
		c.Broker.Check(k)
	}
	for i := range c.Connections {
		c.Connections[i].Value.Check(k)
	}
	for i := range c.Tables {
		c.Tables[i].Value.Check(k)
	}
	for i := range c.Services {
		c.Services[i].Value.check(k)
	}
	for i := range c.Triggers {
		t := &c.Triggers[i].Value
		t.Check(k)
		c.checkEvents(k, t)
	}
	c.checkPlant(k)
	c.checkSparkplug(k)
	for i := range c.Tests {
		c.Tests[i].Check(k)
	}
	c.checkSessions(k)
	c.checkFiles(k)
	c.checkCommands(k)
	c.checkLoops(k)
	c.checkPointReads(k)
	c.checkCluster(k)
	c.checkCommitEvery(k)
}

// resendAfter is the least time after which common brokers and clients send a message again.
const resendAfter = 20 * time.Second

func (c *Config) checkCommitEvery(k *setting.Checker) {
	switch {
	case c.CommitEvery > 0 && c.Cluster != nil:
		k.Errorf(c.At("commit_every"), "commit_every spares the disk of a lone node, and a cluster stores in NATS; remove it")
	case c.CommitEvery >= resendAfter:
		k.Warnf(c.At("commit_every"), "some brokers and clients send a message again, or hang up, if it is not acknowledged within %v; "+
			"check yours, or lower commit_every", resendAfter)
	}
}

func (c *Config) declare(k *setting.Checker) {
	valid := elementName
	if c.Broker != nil {
		k.Declare("connection", Local)
	}
	for _, e := range c.Connections {
		if e.Name == Local && c.Broker != nil {
			k.Errorf(e.Pos, "local is the name of the embedded broker; give this connection another")
		}
	}
	declare(k, valid, "connection", c.Connections)
	declare(k, valid, "trigger", c.Triggers)
	declare(k, valid, "service", c.Services)
	declare(k, valid, "table", c.Tables)
	declare(k, valid, "script", c.Scripts)
	setting.Share(k, c.Scripts)
	declare(k, valid, "server", c.Plant.Servers)
	declare(k, valid, "point", c.Plant.Points)
	declare(k, valid, "topic", c.Plant.Topics)
	declare(k, valid, "pipeline", c.Plant.Pipelines)
	declare(k, valid, "edge node", c.Sparkplug)
}

func declare[T any](k *setting.Checker, valid *regexp.Regexp, kind string, elements setting.Map[T]) {
	for _, e := range elements {
		if !valid.MatchString(e.Name) {
			k.Errorf(e.Pos, "%q cannot name a %s; use letters, digits and _, starting with a letter", e.Name, kind)
		}
	}
	k.Declare(kind, elements.Names()...)
}

// Publishing names the connections that need a session for publishing: those
// that something publishes on, or whose coming and going something waits for.
func (c *Config) Publishing() map[string]bool {
	names := map[string]bool{}
	heard := func(events []event.Name) {
		for _, name := range events {
			if name.Element.Kind == event.Connections && name.What != "state.changed" {
				names[name.Element.Name] = true
			}
		}
	}
	heard(c.events)
	replies := map[string]bool{}
	for _, e := range c.Services {
		replies[e.Name] = e.Value.Reply != ""
		if p := e.Value.Traits().Publishes; p != nil {
			names[p.Connection] = true
		}
	}
	for i := range c.Triggers {
		t := &c.Triggers[i].Value
		if t.Decode.Traits().Publishes || slices.ContainsFunc(t.Services(), func(service string) bool { return replies[service] }) {
			names[t.Connection] = true
		}
	}
	for _, e := range c.Connections {
		names[e.Name] = names[e.Name] || e.Value.Lifetime != nil
	}
	for i := range c.Plant.Topics {
		names[c.Plant.Topics[i].Value.Connection] = true
		heard(c.Plant.Topics[i].Value.Schedule.Events())
	}
	for i := range c.Plant.Points {
		heard(c.Plant.Points[i].Value.Schedule.Events())
	}
	for i := range c.Plant.Pipelines {
		heard(c.Plant.Pipelines[i].Value.Schedule.Events())
	}
	return names
}
