module.exports = {
  uiHost: "127.0.0.1",
  uiPort: <% or .Hook .Spare %>,
  httpAdminRoot: false,
  httpNodeRoot: <% if .Hook %>"/"<% else %>false<% end %>,
  functionGlobalContext: {load: require("module").createRequire(require("fs").realpathSync("<% .Path %>"))},
  credentialSecret: false,
  telemetry: {enabled: false, updateNotification: false},
  externalModules: {autoInstall: false, palette: {allowInstall: false}},
  logging: {console: {level: "warn"}},
};
