// The conformance suite's servers would listen on every interface. Given a host, `listen` would bind too late for
// them: they read their port at once.
require("node:net").Server.prototype.listen = function (port, ready) {
  if (ready) this.once("listening", ready);
  this._listen2("127.0.0.1", port, 4);
  return this;
};
