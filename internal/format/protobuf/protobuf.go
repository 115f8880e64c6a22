// Package protobuf is the format `protobuf`, by a message type in a .proto file.
package protobuf

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"sluice/internal/format/codec"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// Format is the options of `protobuf`.
type Format struct {
	setting.Place
	File    string `yaml:"file" required:"true" doc:"The .proto file. Its imports are looked for beside it, and then beside the config."`
	Message string `yaml:"message" required:"true" doc:"The message's type, with or without its package."`

	message *messageType
	types   linker.Resolver
}

// Check compiles the file and finds the message's type.
func (f *Format) Check(k *setting.Checker, _ codec.Use) {
	files, err := f.compile(k)
	if err != nil {
		k.Errorf(f.At("file"), "the .proto file cannot be used: %v", err)
		return
	}
	var names []string
	var found []protoreflect.MessageDescriptor
	for _, m := range messagesIn(files[0], map[string]bool{}) {
		full := string(m.FullName())
		names = append(names, full)
		if full == f.Message {
			found = []protoreflect.MessageDescriptor{m}
			break
		} else if full == string(m.ParentFile().Package())+"."+f.Message {
			found = append(found, m)
		}
	}
	if len(found) != 1 {
		k.Errorf(f.At("message"), "%s has no one message named %q; %s", f.File, f.Message, setting.Suggest(f.Message, names, "add it"))
		return
	}
	f.message, f.types = describe(found[0], map[protoreflect.FullName]*messageType{}), files.AsResolver()
}

func (f *Format) compile(k *setting.Checker) (linker.Files, error) {
	// The compiler opens imports from several goroutines, which may outlive a failure,
	// and a Checker is for one at a time.
	var lock sync.Mutex
	finished := false
	defer func() {
		lock.Lock()
		defer lock.Unlock()
		finished = true
	}()
	main := filepath.Base(f.File)
	open := func(name string) (io.ReadCloser, error) {
		lock.Lock()
		defer lock.Unlock()
		if finished || strings.HasPrefix(name, "google/protobuf/") { // Those are built in.
			return nil, fs.ErrNotExist
		}
		content, err := k.ReadFile(f.Node(), filepath.Join(filepath.Dir(f.File), name))
		if errors.Is(err, fs.ErrNotExist) && name != main {
			content, err = k.ReadFile(f.Node(), name)
		}
		return io.NopCloser(bytes.NewReader(content)), err
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{Accessor: open})}
	return compiler.Compile(context.Background(), main)
}

// messagesIn lists the message types of a file and its imports.
func messagesIn(file protoreflect.FileDescriptor, seen map[string]bool) (all []protoreflect.MessageDescriptor) {
	if seen[file.Path()] {
		return nil
	}
	seen[file.Path()] = true
	var add func(protoreflect.MessageDescriptors)
	add = func(list protoreflect.MessageDescriptors) {
		for i := range list.Len() {
			all = append(all, list.Get(i))
			add(list.Get(i).Messages())
		}
	}
	add(file.Messages())
	for i := range file.Imports().Len() {
		all = append(all, messagesIn(file.Imports().Get(i), seen)...)
	}
	return all
}

// Traits describes the format.
func (*Format) Traits() codec.Traits {
	return codec.Traits{EmptyHasValue: true, ContentType: "application/x-protobuf"}
}

// NewDecoder gives a decoder.
func (f *Format) NewDecoder(codec.Options) codec.Decoder { return &decoder{Format: f} }

// NewEncoder gives an encoder that goes by protobuf's own mapping from JSON.
func (f *Format) NewEncoder(codec.Options) codec.Encoder {
	return codec.EncoderFunc(func(dst []byte, v value.Value) ([]byte, error) {
		m := dynamicpb.NewMessage(f.message.descriptor)
		if err := (protojson.UnmarshalOptions{Resolver: f.types}).Unmarshal(v.AppendJSON(nil), m); err != nil {
			return dst, fmt.Errorf("the value does not fit the message %s; check map: %.200w", f.Message, err)
		}
		return proto.MarshalOptions{Deterministic: true}.MarshalAppend(dst, m)
	})
}
