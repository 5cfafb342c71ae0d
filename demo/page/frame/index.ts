// Each participant runs in a hidden frame, so that it has its own SDK and route to the server.
export { Caller } from './Caller';
export { Participant } from './Participant';
