package cli

import (
	"archive/zip"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ingestd/ingestd/internal/api"
	"github.com/ingestd/ingestd/internal/base/disk"
	"github.com/ingestd/ingestd/internal/query"
	"github.com/ingestd/ingestd/internal/query/catalogue"
	"github.com/ingestd/ingestd/internal/query/export"
	"github.com/ingestd/ingestd/internal/topology"
)

type exportVerb struct {
	machineArgument
	Out   string   `required:"" placeholder:"DIR" help:"The folder to write to, which must hold no other export."`
	Topic []string `sep:"none" predictor:"topic" placeholder:"TOPIC" help:"Only this topic. Repeatable."`
	reading
	jsonFlag
}

func (v *exportVerb) Run(ctx context.Context, c *client) error {
	parameters, q, err := v.parse(map[string]string{})
	if err != nil {
		return err
	} else if parameters["topic"] = v.Topic; len(v.Shot) == 0 {
		return usageError{errors.New("name the shot to export, with --shot")}
	} else if err := prepareFolder(v.Out); err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	bundle, err := disk.Unnamed(v.Out)
	if err != nil {
		return fmt.Errorf("--out: %w", err)
	}
	defer bundle.Close()
	if v.Archive == "" {
		err = c.withProgress().download(ctx, route("export", v.Machine)+"?"+parameters.Encode(), bundle)
	} else {
		err = v.inArchive(ctx, func(engine *query.Engine) error { return v.exportArchive(ctx, engine, q, bundle) })
	}
	if err != nil {
		return err
	}
	manifest, err := unpackExport(bundle, v.Out)
	if err != nil {
		return err
	} else if v.JSON {
		return printJSON(manifest)
	}
	rows := newTable(os.Stdout, "FILE", "SAMPLES", "SIZE", "CORRECTIONS")
	for _, file := range manifest.Files {
		rows.row(filepath.Join(v.Out, file.Name), file.Rows, humanize.IBytes(uint64(file.Bytes)), cmp.Or(api.ListCorrections(file.Corrections), "-"))
	}
	return rows.end()
}

// prepareFolder refuses one with an earlier export, whose files would be taken for a part of this one.
func prepareFolder(folder string) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.Name() == export.ManifestName || strings.HasSuffix(entry.Name(), ".parquet") {
			return fmt.Errorf("%s has %s already: choose another folder, or empty this one", folder, entry.Name())
		}
	}
	return err
}

func (v *exportVerb) exportArchive(ctx context.Context, engine *query.Engine, q query.Query, out io.Writer) (err error) {
	defer showWhile(func(waited time.Duration) string { return "Exporting: " + waited.String() })()
	request := export.Request{Query: q, Machine: v.Machine}
	if request.Topics, err = archivedTopics(ctx, engine, v.Machine); err != nil {
		return err
	}
	for _, name := range v.Topic {
		if !slices.ContainsFunc(request.Topics, func(topic *topology.Topic) bool { return topic.Name == name }) {
			return fmt.Errorf("the archive has no topic %.256q of %s", name, v.Machine)
		}
	}
	request.Topics = slices.DeleteFunc(request.Topics, func(topic *topology.Topic) bool { return len(v.Topic) > 0 && !slices.Contains(v.Topic, topic.Name) })
	catalogues := &catalogue.Catalogues{Archive: engine.Archive}
	prepared, err := export.Prepare(ctx, engine, catalogues.Of(v.Machine), request)
	if err != nil {
		return err
	}
	printWarnings(prepared.Warnings)
	return prepared.Write(ctx, out)
}

// unpackExport writes the manifest last, so that a folder which has one is whole.
func unpackExport(bundle *os.File, folder string) (manifest *export.Manifest, err error) {
	size, err := bundle.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	members, err := zip.NewReader(bundle, size)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	for _, member := range members.File {
		if err := unpackMember(member, root); err != nil {
			return nil, err
		}
	}
	text, err := root.ReadFile(export.ManifestName)
	if err != nil {
		return nil, err
	}
	manifest = &export.Manifest{}
	return manifest, json.Unmarshal(text, manifest)
}

func unpackMember(member *zip.File, root *os.Root) error {
	content, err := member.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	file, err := root.OpenFile(member.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = root.Remove(member.Name) // so that a part is not taken for the whole
	}
	return err
}
