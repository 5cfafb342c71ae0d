// A participant on the Go SDK. It speaks the line protocol described in ../ForeignClient.ts.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/livekit/protocol/logger"
	lksdk "github.com/livekit/server-sdk-go/v2"
)

func report(event, text, from string) {
	line, _ := json.Marshal(map[string]string{"event": event, "text": text, "from": from})
	fmt.Println(string(line))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func publish(room *lksdk.Room, text string) {
	packet := lksdk.UserData([]byte(text))
	check(room.LocalParticipant.PublishDataPacket(packet, lksdk.WithDataPublishReliable(true)))
}

func main() {
	// Pion warns of every ICE check that it cannot make yet, and never reads a data packet.
	warnings, err := logger.NewZapLogger(&logger.Config{
		Level:           "warn",
		ComponentLevels: map[string]string{"pion": "error"},
	})
	check(err)
	lksdk.SetLogger(warnings)

	callback := lksdk.NewRoomCallback()
	callback.OnDataPacket = func(packet lksdk.DataPacket, params lksdk.DataReceiveParams) {
		if user, ok := packet.(*lksdk.UserDataPacket); ok {
			report("data", string(user.Payload), params.SenderIdentity)
		} else {
			report("data", fmt.Sprintf("unexpected %T", packet), params.SenderIdentity)
		}
	}
	callback.OnReconnected = func() { report("reconnected", "", "") }

	room := lksdk.NewRoom(callback)
	check(room.RegisterTextStreamHandler("note", func(reader *lksdk.TextStreamReader, from string) {
		report("stream", reader.ReadAll(), from)
	}))
	check(room.RegisterRpcMethod("echo", func(call lksdk.RpcInvocationData) (string, error) {
		return call.Payload, nil
	}))
	check(room.JoinWithToken(os.Args[1], os.Args[2]))
	defer room.Disconnect()
	publish(room, "hello")
	report("connected", "", "")

	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		switch command, text, _ := strings.Cut(lines.Text(), " "); command {
		case "publish":
			publish(room, text)
		case "stream":
			room.LocalParticipant.SendText(text, lksdk.StreamTextOptions{Topic: "note"})
		case "rejoin":
			room.Simulate(lksdk.SimulateNodeFailure)
		default:
			log.Fatalf("unknown command %q", command)
		}
	}
}
