//go:build linux

package simulation

import (
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"
)

// databaseSector is the least that a disk writes at once.
const databaseSector = 512

// vfs lies between SQLite and its own Unix layer. The files of a life are real,
// so that reads and locks are SQLite's own; each write is also given to the model
// disk, and a sync goes only there. It is SQLite's default for the whole process,
// so the store and the sql service open their databases as they always do.
type vfs struct {
	system sqlite3.Tsqlite3_vfs
	// lives has each life by its folder, and files each *sqliteFile by its address.
	lives, files sync.Map

	mu sync.Mutex
	// wrapped gives our table of methods for each of the Unix layer's.
	wrapped map[uintptr]uintptr
	// callbacks keeps alive what SQLite holds only the address of.
	callbacks []any
}

type sqliteFile struct {
	*life
	name  string
	inode *inode
	inner *sqlite3.Tsqlite3_io_methods
	// syncsDir is set for a log or journal, whose first sync includes its folder.
	syncsDir bool
}

type (
	openCall     = func(tls *libc.TLS, vfs, name, file uintptr, flags int32, outFlags uintptr) int32
	deleteCall   = func(tls *libc.TLS, vfs, name uintptr, syncDir int32) int32
	writeCall    = func(tls *libc.TLS, file, data uintptr, size int32, at int64) int32
	truncateCall = func(tls *libc.TLS, file uintptr, size int64) int32
	syncCall     = func(tls *libc.TLS, file uintptr, flags int32) int32
	closeCall    = func(tls *libc.TLS, file uintptr) int32
)

// as reads a pointer of the translated C code as a Go pointer or function.
func as[T any](address uintptr) T { return *(*T)(unsafe.Pointer(&address)) }

// export is the reverse, for a function.
func export[F any](v *vfs, function F) uintptr {
	v.callbacks = append(v.callbacks, function)
	return *(*uintptr)(unsafe.Pointer(&function))
}

// allocate copies value to SQLite's memory, for the rest of the process.
func allocate[T any](tls *libc.TLS, value T) uintptr {
	address := sqlite3.Xsqlite3_malloc(tls, int32(unsafe.Sizeof(value)))
	*as[*T](address) = value
	return address
}

// installVFS is to be called once, before any database is open.
func installVFS() *vfs {
	tls := libc.NewTLS()
	defer tls.Close()
	v := &vfs{system: *as[*sqlite3.Tsqlite3_vfs](sqlite3.Xsqlite3_vfs_find(tls, 0)), wrapped: map[uintptr]uintptr{}}
	ours := v.system
	ours.FzName = allocate(tls, [...]byte{'m', 'o', 'd', 'e', 'l', 0})
	ours.FxOpen, ours.FxDelete = export[openCall](v, v.open), export[deleteCall](v, v.delete)
	sqlite3.Xsqlite3_vfs_register(tls, allocate(tls, ours), 1)
	return v
}

// owner finds the life that has a file in one of its folders, and the file's name there.
func (v *vfs) owner(address uintptr) (*life, string) {
	full := libc.GoString(address)
	root := path.Dir(path.Dir(full))
	if l, ok := v.lives.Load(root); ok {
		return l.(*life), strings.TrimPrefix(full, root+"/")
	}
	return nil, ""
}

func (v *vfs) open(tls *libc.TLS, self, name, file uintptr, flags int32, outFlags uintptr) int32 {
	result := as[openCall](v.system.FxOpen)(tls, self, name, file, flags, outFlags)
	l, relative := v.owner(name)
	if result != sqlite3.SQLITE_OK || l == nil {
		return result
	}
	handle := as[*sqlite3.Tsqlite3_file](file)
	f := &sqliteFile{life: l, name: relative, inner: as[*sqlite3.Tsqlite3_io_methods](handle.FpMethods)}
	handle.FpMethods = v.wrap(tls, handle.FpMethods)
	f.syncsDir = flags&sqlite3.SQLITE_OPEN_CREATE != 0 && flags&(sqlite3.SQLITE_OPEN_WAL|sqlite3.SQLITE_OPEN_MAIN_JOURNAL) != 0
	l.do(func() {
		f.inode = l.disk.open(relative, databaseSector)
		// The store writes its log again and syncs it before SQLite has it, which shows only by its time.
		if info, err := os.Stat(libc.GoString(name)); err == nil && l.steps == 0 && info.ModTime().Unix() != restoredAt {
			f.inode.synced, f.inode.unsynced = slices.Clone(f.inode.data), nil
		}
	})
	v.files.Store(file, f)
	return result
}

func (v *vfs) wrap(tls *libc.TLS, inner uintptr) uintptr {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.wrapped[inner] == 0 {
		methods := *as[*sqlite3.Tsqlite3_io_methods](inner)
		methods.FxWrite, methods.FxTruncate = export[writeCall](v, v.write), export[truncateCall](v, v.truncate)
		methods.FxSync, methods.FxClose = export[syncCall](v, v.sync), export[closeCall](v, v.close)
		v.wrapped[inner] = allocate(tls, methods)
	}
	return v.wrapped[inner]
}

func (v *vfs) file(address uintptr) *sqliteFile {
	f, _ := v.files.Load(address)
	return f.(*sqliteFile)
}

// pick gives the boundary for the store, or the one for the sql service.
func (f *sqliteFile) pick(store, service boundary) boundary {
	if path.Dir(f.name) == dataDir {
		return store
	}
	return service
}

func (v *vfs) write(tls *libc.TLS, file, data uintptr, size int32, at int64) int32 {
	f := v.file(file)
	if !f.step(f.pick(storeWrite, sqlWrite), func() { f.inode.change(int(at), unsafe.Slice(as[*byte](data), size)) }) {
		return sqlite3.SQLITE_IOERR_WRITE
	}
	return as[writeCall](f.inner.FxWrite)(tls, file, data, size, at)
}

func (v *vfs) truncate(tls *libc.TLS, file uintptr, size int64) int32 {
	f := v.file(file)
	if !f.step(f.pick(storeWrite, sqlWrite), func() { f.inode.change(int(size), nil) }) {
		return sqlite3.SQLITE_IOERR_TRUNCATE
	}
	return as[truncateCall](f.inner.FxTruncate)(tls, file, size)
}

func (v *vfs) sync(_ *libc.TLS, file uintptr, _ int32) int32 {
	f := v.file(file)
	done := f.sync(f.pick(storeSync, sqlSync), f.inode)
	if done && f.syncsDir {
		done, f.syncsDir = f.do(func() { f.disk.syncDir(path.Dir(f.name)) }), false
	}
	if !done {
		return sqlite3.SQLITE_IOERR_FSYNC
	}
	return sqlite3.SQLITE_OK
}

func (v *vfs) close(tls *libc.TLS, file uintptr) int32 {
	f := v.file(file)
	v.files.Delete(file)
	return as[closeCall](f.inner.FxClose)(tls, file)
}

func (v *vfs) delete(tls *libc.TLS, self, name uintptr, syncDir int32) int32 {
	if l, relative := v.owner(name); l != nil {
		l.do(func() {
			if l.disk.move(relative, ""); syncDir&1 != 0 {
				l.disk.syncDir(path.Dir(relative))
			}
		})
		syncDir = 0
	}
	return as[deleteCall](v.system.FxDelete)(tls, self, name, syncDir)
}
