package state

import (
	"context"
	"fmt"

	"github.com/ingestd/ingestd/internal/base/jsonfile"
	"github.com/ingestd/ingestd/internal/deadletter"
	"github.com/ingestd/ingestd/internal/kafka/record"
)

// Quarantine returns a Table.Unusable that makes a dead letter of each record once,
// although every start reads it again. Topics that are tiered leave this to tiering.
func Quarantine(letters *deadletter.Writer, bookmarks jsonfile.Folder) func(context.Context, int32, record.Place, *deadletter.Letter) error {
	return func(ctx context.Context, partition int32, place record.Place, letter *deadletter.Letter) error {
		name := fmt.Sprintf("refused.%s.%d", letter.Topic, partition)
		var last record.Place
		if err := bookmarks.Load(name, &last); err != nil || last.TopicID == place.TopicID && last.Offset >= place.Offset {
			return err
		}
		if err := letters.Write(ctx, letter); err != nil {
			return err
		}
		return bookmarks.Save(name, place)
	}
}
