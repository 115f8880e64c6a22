package engine

import (
	"cmp"

	"sluice/internal/config"
	"sluice/internal/setting"
)

// NeedsRestart gives a change in cfg that a reload cannot make, or nil if there is none.
func (e *Engine) NeedsRestart(cfg *config.Config) *setting.Problem {
	const fixed = " cannot change while Sluice runs; "
	problem := func(at setting.Pos, message string) *setting.Problem {
		at.File = cmp.Or(at.File, cfg.Files[0])
		return &setting.Problem{Pos: at, Message: message}
	}
	var key string
	switch old := e.Config(); {
	case old.DataDir != cfg.DataDir:
		return problem(cfg.At("data_dir"), "data_dir"+fixed+"stop it, move "+old.DataDir+" to the new place, and restart it")
	case old.Node != cfg.Node:
		key = "node"
	case old.Place.Node().Get("cluster").Fingerprint() != cfg.Place.Node().Get("cluster").Fingerprint():
		key = "cluster"
	case old.Console.Fingerprint() != cfg.Console.Fingerprint():
		key = "console"
	case old.Limits.Message != cfg.Limits.Message && old.Broker != nil:
		return problem(cfg.Limits.At("message"), "with the embedded broker, limits.message"+fixed+"restart it")
	default:
		return nil
	}
	return problem(cfg.At(key), key+fixed+"restart it")
}
