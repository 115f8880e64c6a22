package sqlite

import (
	"context"
	"fmt"
	"slices"
)

// Format is the version of all that is stored, the records of other packages
// too. Raising it takes a step in migrations.
const Format = 2

// migrations gives the SQL that leads from each format to the next.
func migrations() [Format][]string {
	return [Format][]string{
		{coreTables},
		{
			brokerTables,
			deviceTables,
			descriptionTables,
			blobTables,
		},
	}
}

// migrate takes every step in one transaction, so a crash leaves the old format.
func (s *Store) migrate(ctx context.Context, from int) error {
	if from == Format {
		return nil
	}
	steps := migrations()
	stamp := fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", applicationID, Format)
	return s.Commit(ctx, func(tx *Tx) error {
		for _, statements := range append(slices.Concat(steps[from:]...), stamp) {
			if _, err := tx.Exec(statements); err != nil {
				return err
			}
		}
		return nil
	})
}

const coreTables = `
	CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
	CREATE TABLE logs (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
	-- key is the log's id and the record's sequence number in one integer, so
	-- that an append touches one tree. start is the size of all earlier records.
	CREATE TABLE records (key INTEGER PRIMARY KEY, total INTEGER NOT NULL, start INTEGER NOT NULL, data BLOB NOT NULL);
	CREATE TABLE staged (data BLOB NOT NULL);
	CREATE TABLE letters (
		id INTEGER PRIMARY KEY AUTOINCREMENT, trigger TEXT NOT NULL, service TEXT NOT NULL, time INTEGER NOT NULL,
		size INTEGER NOT NULL, error TEXT NOT NULL, topic TEXT NOT NULL, call BLOB NOT NULL);
	CREATE INDEX letters_by_trigger ON letters (trigger, id, size)`

// brokerTables are the embedded broker's. A store of format 1 has them already
// if a broker has run on it.
const brokerTables = `
	-- A batch's messages are one row of broker_batches, however many sessions get
	-- them. Each such session has a row in broker_queue that picks its share. The
	-- batch is deleted with the last of these rows.
	CREATE TABLE IF NOT EXISTS broker_batches (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
	CREATE TABLE IF NOT EXISTS broker_queue (
		session INTEGER NOT NULL, batch INTEGER NOT NULL, size INTEGER NOT NULL, picks BLOB NOT NULL,
		PRIMARY KEY (session, batch)) WITHOUT ROWID;
	CREATE INDEX IF NOT EXISTS broker_queue_by_batch ON broker_queue (batch);
	CREATE TABLE IF NOT EXISTS broker_sessions (key INTEGER PRIMARY KEY, progress BLOB NOT NULL, setup BLOB NOT NULL);
	CREATE TABLE IF NOT EXISTS broker_retained (topic TEXT PRIMARY KEY, data BLOB NOT NULL);
	CREATE TABLE IF NOT EXISTS broker_triggers (name TEXT PRIMARY KEY, filters TEXT NOT NULL) WITHOUT ROWID;
	CREATE TABLE IF NOT EXISTS broker_cursors (
		stream TEXT PRIMARY KEY, run INTEGER NOT NULL, n INTEGER NOT NULL) WITHOUT ROWID`

// deviceTables hold users, devices, readings and commands, with times in Unix
// nanoseconds. A store of format 1 may have them already.
const deviceTables = `
	CREATE TABLE IF NOT EXISTS device_users (name TEXT PRIMARY KEY, hash BLOB, password_set INTEGER) WITHOUT ROWID;
	-- An id is never used again, so the rows of a removed device can be deleted later.
	CREATE TABLE IF NOT EXISTS devices (
		id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, user TEXT, kind TEXT, spelling TEXT, digest BLOB);
	-- value is JSON. kept and rolled count the module's rows in device_readings and device_rollups.
	CREATE TABLE IF NOT EXISTS device_modules (
		device INTEGER, module INTEGER, value BLOB, updated INTEGER, changed INTEGER, kept INTEGER, rolled INTEGER,
		PRIMARY KEY (device, module)) WITHOUT ROWID;
	-- late is how long after its time a reading arrived. It tells apart readings
	-- that a board has given the same time.
	CREATE TABLE IF NOT EXISTS device_readings (
		device INTEGER, module INTEGER, time INTEGER, late INTEGER, text TEXT, number REAL,
		PRIMARY KEY (device, module, time, late)) WITHOUT ROWID;
	CREATE TABLE IF NOT EXISTS device_rollups (
		device INTEGER, module INTEGER, time INTEGER, count INTEGER, total REAL, low REAL, high REAL,
		PRIMARY KEY (device, module, time)) WITHOUT ROWID;
	CREATE TABLE IF NOT EXISTS device_commands (
		id INTEGER PRIMARY KEY AUTOINCREMENT, device INTEGER, module INTEGER, text TEXT, source TEXT,
		caused INTEGER, expires INTEGER, progress INTEGER, updated INTEGER);
	CREATE INDEX IF NOT EXISTS device_commands_by_device ON device_commands (device);
	CREATE INDEX IF NOT EXISTS device_commands_by_module ON device_commands (device, module);
	CREATE INDEX IF NOT EXISTS device_commands_by_expiry ON device_commands (expires);
	CREATE TABLE IF NOT EXISTS device_cursors (
		service TEXT, stream TEXT, run INTEGER, n INTEGER, PRIMARY KEY (service, stream)) WITHOUT ROWID`

// descriptionTables hold what owners say about their devices' modules.
const descriptionTables = `
	CREATE TABLE device_descriptions (
		device INTEGER, module INTEGER, label TEXT, unit TEXT, kind TEXT, PRIMARY KEY (device, module)) WITHOUT ROWID`
