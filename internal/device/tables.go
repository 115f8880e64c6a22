package device

import (
	"context"
	"database/sql"
	"time"

	"sluice/internal/storage/sqlite"
	"sluice/internal/value"
)

func (r *Registry) load(ctx context.Context) error {
	err := r.loadUsers(ctx)
	byID := map[int64]*device{}
	if err == nil {
		err = r.loadDevices(ctx, byID)
	}
	if err == nil {
		err = r.loadModules(ctx, byID)
	}
	if err == nil {
		err = r.loadDescriptions(ctx, byID)
	}
	if err == nil {
		err = r.loadCommands(ctx, byID)
	}
	return err
}

func (r *Registry) loadUsers(ctx context.Context) error {
	return each(ctx, r.options.Store, func(rows *sql.Rows) error {
		var u User
		var set int64
		err := rows.Scan(&u.Name, &u.hash, &set)
		u.PasswordSet, r.Users.owned[u.Name] = moment(set), 0
		r.Users.byName.set(u.Name, u)
		return err
	}, `SELECT name, hash, password_set FROM device_users`)
}

func (r *Registry) loadDevices(ctx context.Context, byID map[int64]*device) error {
	return each(ctx, r.options.Store, func(rows *sql.Rows) error {
		d := new(device)
		var sum []byte
		err := rows.Scan(&d.id, &d.Name, &d.User, &d.Kind, &d.Spelling, &sum)
		copy(d.digest[:], sum)
		byID[d.id] = d
		r.enter(d)
		return err
	}, `SELECT id, name, user, kind, spelling, digest FROM devices ORDER BY name`)
}

func (r *Registry) loadModules(ctx context.Context, byID map[int64]*device) error {
	return each(ctx, r.options.Store, func(rows *sql.Rows) error {
		var id int64
		var m module
		var stored []byte
		err := rows.Scan(&id, &m.number, &stored, &m.updated, &m.changed)
		if err == nil {
			m.value, err = value.ParseJSON(stored)
		}
		if d := byID[id]; d != nil {
			d.modules.set(m)
			d.newest.set(m)
			d.seen = max(d.seen, m.updated)
		}
		return err
	}, `SELECT device, module, value, updated, changed FROM device_modules`)
}

// loadCommands takes up those that may still be sent or confirmed.
func (r *Registry) loadCommands(ctx context.Context, byID map[int64]*device) error {
	// A module's latest command outdates the others even if it has expired.
	return each(ctx, r.options.Store, func(rows *sql.Rows) error {
		c, id, err := r.Commands.scan(rows)
		c.device = byID[id]
		if c.device != nil {
			r.Commands.admit(c)
		}
		return err
	}, `WITH live AS (SELECT id, device, module FROM device_commands WHERE expires > ?)
		SELECT `+commandColumns+` FROM device_commands WHERE id IN (SELECT id FROM live UNION
			SELECT (SELECT max(id) FROM device_commands WHERE device = live.device AND module = live.module) FROM live) ORDER BY id`,
		time.Now().Add(-r.options.Clock.LongestStep()).UnixNano())
}

// each calls row for every row of a query.
func each(ctx context.Context, store *sqlite.Store, row func(*sql.Rows) error, query string, args ...any) error {
	rows, err := store.DB().QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := row(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// exec commits one statement.
func exec(ctx context.Context, store *sqlite.Store, query string, args ...any) error {
	return store.Commit(ctx, func(tx *sqlite.Tx) error {
		_, err := tx.Exec(query, args...)
		return err
	})
}

// moment gives the zero time for 0.
func moment(unixNano int64) time.Time {
	if unixNano == 0 {
		return time.Time{}
	}
	return time.Unix(0, unixNano).UTC()
}
